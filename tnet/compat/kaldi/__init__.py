"""The programs of Kaldi's nnet1, with their flags and log lines."""
