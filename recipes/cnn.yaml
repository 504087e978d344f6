# A convolutional phone classifier, pooling over time, frequency and filters.
data:
  train: ../data/demo_train.h5
  valid: ../data/demo_valid.h5
network:
  - {type: splice, context: 8}
  - normalize
  - {type: reshape, shape: [17, 23, 1]}                  # time, frequency, channel
  - {type: conv, filters: 32, size: [5, 5], step: [2, 1]}
  - relu
  - {type: max_pool, size: [2, 3, 2], step: [1, 2, 2]}   # 7x19x32 becomes 6x9x16
  - {type: linear, units: 384}
  - batch_norm
  - relu
  - {type: dropout, rate: 0.2}
  - {type: linear, units: 256, name: hidden}
  - batch_norm
  - relu
  - {type: dropout, rate: 0.2}
  - linear
  - softmax
sgd: {learning_rate: 1.0, momentum: 0.9, weight_decay: 1e-5, batch_size: 256}
schedule: {type: cosine, epochs: 6}
