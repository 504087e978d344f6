# A split-context TRAP network: one part for the past, one for the future, and a merger.
data:
  train: ../data/demo_train.h5
  valid: ../data/demo_valid.h5
network:
  - type: splice                                       # two halves of 11 frames, which share the present one
    offsets: [-10, -9, -8, -7, -6, -5, -4, -3, -2, -1, 0, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10]
  - {type: transpose, frames: 22}                      # the trajectory of each of the 23 bands
  - {type: block_transform, blocks: 46, units: 276}    # 6 cosine coefficients of each half of each trajectory
  - {type: transpose, frames: 23}                      # all the left halves first, then the right ones
  - normalize
  - {type: discrete_linear, blocks: 2, units: 512}     # neither half sees the other
  - sigmoid
  - {type: discrete_linear, blocks: 2, units: 128, name: halves}
  - {type: linear, units: 256, name: merger}
  - sigmoid
  - linear
  - softmax
sgd: {learning_rate: 1.0, momentum: 0.9, weight_decay: 1e-5}
schedule: {type: cosine, epochs: 10}
