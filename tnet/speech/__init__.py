"""What speech is made of, whatever file it came from: recordings, utterances, frames, words and units."""
