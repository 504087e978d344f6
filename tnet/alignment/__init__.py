"""Training an aligner on recordings with transcripts, and aligning with it.

An aligner's file is an HDF5 network with a group `aligner`, which has its own `version`. Its `contents` is
JSON stored as bytes: the feature settings, the `phones`, the `lexicon` (null if letters are the phones),
the mean and spread of the training corpus's cepstra, and the typical costs of its alignments, against which
new ones are scored. The network's outputs are a pause, a filler, and three states for each phone. If there
is a dataset `gaussians`, those mixtures align in place of the network.
"""
