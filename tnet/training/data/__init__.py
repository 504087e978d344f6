"""Archives in, batches out."""
