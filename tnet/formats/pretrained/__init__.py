"""Hugging Face checkpoints of speech encoders, read as tnet's layers."""
