# A speech recogniser for 100 to 1,000 hours, on GPUs: a Conformer of 28 million weights, trained with CTC.
# Its size, masks and optimiser follow NeMo's medium Conformer-CTC and ESPnet's CTC recipe for 100 hours of LibriSpeech.
# Pack the speech with --features fbank,num-mel-bins=80, as they do.
data:
  train: ../data/demo_train.h5
  valid: 0.02
  memory: 4GB
objective: ctc
aligned_loss: 0
units: {type: bpe, size: 256}
network:
  - {type: splice, context: 3}
  - normalize
  - {type: subsample, factor: 4, longest_shift: 0.04}
  - {type: linear, units: 1024}
  - relu
  - {type: linear, units: 256}
  - {type: conformer, blocks: 18, heads: 4, size: 31}
  - linear
  - softmax
augment:
  spec_augment: {frequency_masks: 2, frequency_share: 0.34, time_masks: 0.4, time_seconds: 0.6}
  speed: true
  silence: 1.5
  noise_alone: 0.02
optimizer: adamw
sgd:
  learning_rate: 0.00125
  weight_decay: 0.001
  clip_norm: 5
  batch_frames: 16000    # with N GPUs, multiply this by N and divide accumulate by N
  accumulate: 8
schedule:
  type: cosine
  updates: 100000
  min_epochs: 40
  warmup_updates: 10000
  validate_every: 1000
  average: 10
cpu_precision: bf16
