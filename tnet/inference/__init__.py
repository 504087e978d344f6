"""From audio to answers: running networks, decoding their outputs, and counting the errors."""
