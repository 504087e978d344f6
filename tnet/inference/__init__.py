"""From audio to answers: running networks, decoding their outputs, and counting the errors.

- A `Predictor` batches short utterances. It runs a long one exactly if the network's context allows, by its
  sums if it pools, and otherwise in overlapping windows: of 30 s for an encoder, and of 20 s for a
  recogniser. So memory does not grow with a recording's length. The exceptions are features that are not in
  a tnet archive, a bidirectional or averaging network, and a pooling with `margins`, for which one
  utterance is held whole.
- A `Decoder` has `feed`, `partial` and `finish`. Its `shift`, the seconds between outputs, must be set
  before it is fed. The beam search is plain Python, so that it starts without compiling.
- A word lasts from its first unit to its last, and its confidence is the product of the highest probability
  that each of its units reaches. A pause ends a word even where the recogniser gives no space.
- In an open vocabulary, all the words that the language model lacks are together as likely as its rarest
  words together, and those that are spelt like its words are favoured. No search writes a word that is far
  from anything on the best path, so noise stays empty.
- An `Encoder` is a front end, from samples to a row for each frame, and a network from those rows to the
  hidden states. The spectra of Whisper and w2v-BERT are computed in float64, because float32 moves the
  hidden states by thousandths.
"""
