# A phone classifier that trains in seconds: the place to start.
# data/README.md describes the bundled speech.
data:
  train: ../data/demo_train.h5
  valid: ../data/demo_valid.h5
network:
  - {type: splice, context: 5}       # 11 frames of 23 filterbank energies
  - normalize                        # estimated from the training data
  - {type: linear, units: 256}
  - relu
  - {type: linear, units: 256, name: hidden}
  - relu
  - linear                           # one unit for each class
  - softmax
objective: xent
sgd: {learning_rate: 0.5, momentum: 0.9, weight_decay: 1e-6, batch_size: 256}
schedule: {type: newbob, epochs: 12}
seed: 1
