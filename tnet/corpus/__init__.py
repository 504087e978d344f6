"""Utterances in, batches out: checking, joining, splitting, and placing frames on a device."""
