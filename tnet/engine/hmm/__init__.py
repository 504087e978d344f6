"""Hidden Markov models of phones, trained from a flat start on features and transcripts in memory."""
