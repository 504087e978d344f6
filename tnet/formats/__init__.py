"""Bytes to networks and utterances and back, one file a format."""
