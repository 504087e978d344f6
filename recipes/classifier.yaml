# One label for each recording, such as a keyword, a speaker or a language.
data:
  train: files/keywords.h5
  valid: 0.1
network:
  - {type: splice, context: 2}
  - normalize
  - {type: subsample, factor: 3, longest_shift: 0.03}
  - {type: linear, units: 128}
  - layer_norm
  - relu
  - &block
    type: residual
    layers: [{type: depthwise_conv, size: 9}, {type: linear, units: 128}, layer_norm, relu, {type: dropout, rate: 0.1}]
  - *block
  - *block
  - statistics_pool
  - {type: layer_norm, name: embedding}    # so that the share of silence in a recording matters less
  - {type: dropout, rate: 0.1}             # no ReLU follows: with many classes, all its units would die
  - linear
  - softmax
label_smoothing: 0.1
augment:
  speed: [0.85, 0.92, 1, 1.08, 1.15]
  tempo: 1.25
  crop: 0.2
  pad: 1
  equalizer: 4
  dynamics: [0.75, 2.25]
  noise: [10, 40]
  spec_augment: true
  fade: 0.6              # only if the changes hide the classes, as they do speakers
optimizer: adamw
sgd:
  learning_rate: 0.003
  weight_decay: 0.6
  clip_norm: 5
  batch_frames: 1200
schedule: {type: cosine, updates: 4000, min_epochs: 10, warmup: 2, average: 5, score: loss}
