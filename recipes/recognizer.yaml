# A speech recogniser, from recordings and their transcripts: a small Conformer, trained with CTC.
data:
  train: ../data/demo_train.h5
  valid: 0.1
objective: ctc
units: characters
network:
  - {type: splice, context: 2}
  - normalize
  - {type: subsample, factor: 3, longest_shift: 0.03}
  - {type: linear, units: 192}
  - relu
  - {type: linear, units: 96}
  - {type: conformer, blocks: 4, window: 32}
  - linear
  - softmax
augment:
  spec_augment: true
  speed: true
  equalizer: 2           # other microphones
  noise: [10, 45]        # add noise_from: FOLDER for recordings of your own noise
  silence: 1.5
  noise_alone: 0.04
  join: 0.3
optimizer: muon
sgd:
  learning_rate: 0.006
  weight_decay: 0.05
  clip_norm: 5
  batch_frames: 2000
schedule: {type: cosine, updates: 3000, min_epochs: 10, warmup: 2, average: 5}
cpu_precision: bf16
