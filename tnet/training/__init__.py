"""From a recipe to a trained network: the data, the epoch loop, checkpoints, ranks and the report.

- A `Dataset` is only places in archives. A `Loader` puts its frames into buffers of a fixed size, so
  recorded steps serve every shard.
- No random state is kept: every draw follows from the seed, the epoch, the shard and the step. A checkpoint
  is therefore the weights, the optimiser's buffers, the schedule, that position, and each rank's totals and
  recurrent state. It is written before `final.h5` and holds the best network's checksum, so any moment of
  death leaves a pair that fits or can be mended.
- Augmentation is an op. The host draws a few numbers for each utterance, and the device makes the epoch's
  frames from the plain ones and a bank of noise. A thread draws for the next shard while this one runs.
- Memory is counted before it is taken. The batch shapes of all epochs follow from the seed, and their plans
  are recorded on `ops.sizer()`.
- Ranks make the same calls in the same order. Whatever depends on a clock or a signal is agreed on before
  it is acted on. All draw the same batches, and each holds only the frames of its part (`data/shares.py`).
- In `metrics.jsonl`, losses and accuracies are weighted means over the frames that are not ignored, taken
  before each batch's own update. CTC's loss is for each output frame, but `frames` counts input frames.
  `seconds` is the wall time of training since the line before, with shuffling and transfers.
"""
