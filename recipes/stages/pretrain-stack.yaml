# A second RBM on the hidden units of the first. Repeat this stage for a deeper stack.
#   tnet-train pretrain --output runs/pretrain
#   tnet-train pretrain-stack
data:
  train: ../../data/demo_train.h5
  valid: ../../data/demo_valid.h5
network:
  - {type: file, path: runs/pretrain/final.h5}    # the objective freezes all but the last layer
  - {type: rbm, units: 256, init: {weights: normal, scale: 0.05}}
objective: rbm
sgd: {learning_rate: 0.2, momentum: 0.9, weight_decay: 2e-4, batch_size: 128}
schedule: {type: constant, epochs: 3}
