"""Finding the labels of utterances, and laying them over their frames."""
