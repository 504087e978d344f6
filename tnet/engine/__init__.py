"""Turns a network and a batch shape into steps that can be replayed.

- A batch is chunks of consecutive frames, which may cross utterances. Each frame knows how far its
  utterance reaches, so every splice clamps as it would on the utterance alone. Shuffled training uses
  chunks of one frame, unless a splice stands above other layers; then chunks carry that context. Scoring
  and inference use one long chunk of the same plan.
- A recurrent network's batch lists its frames, so that streams can follow shuffled utterances. The next
  utterance takes a stream's place at once, and the cell kernel resets the state there. A training utterance
  longer than both 10,000 frames and one stream's share of the data is cut into shares. Whole utterances get
  a plan for each length bucket.
- The position, the learning rates and the running totals live on the device, so one program serves every
  step and epoch. The last batch is padded with rows that count for nothing.
- Fusion leaves one kernel between products: gather, splice and normalise; bias and activation; a whole LSTM
  cell; bias, softmax, loss, accuracy and derivative; step, decay and the bf16 copy. It also works inside
  `residual` and `parallel`, since one `Chain` runs every list of layers. `tnet-train --check` prints the
  plan.
- Context, row counts and the outputs' frame shift follow from each component's `Timing`.
"""
