"""Audio files: their containers, and decoding them to samples."""
