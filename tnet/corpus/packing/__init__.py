"""Recordings, features and labels, brought together for an archive."""
