# An RBM trained without labels; the stages pretrain-stack and pretrain-tune build on it.
# scripts/pretrain.sh runs all three. The loss is the squared error of the reconstruction.
data:
  train: ../data/demo_train.h5
  valid: ../data/demo_valid.h5
network:
  - {type: splice, context: 5}
  - normalize                       # Gaussian units assume a variance of 1
  - {type: rbm, units: 256, visible: gauss, init: {weights: normal, scale: 0.05}}
objective: rbm
sgd: {learning_rate: 0.01, momentum: 0.9, weight_decay: 2e-4, batch_size: 128}
schedule: {type: constant, epochs: 4}
