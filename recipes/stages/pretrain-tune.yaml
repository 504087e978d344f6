# Fine-tuning: an output layer on the stack of RBMs, and all of it trained on the labels.
#   tnet-train pretrain --output runs/pretrain
#   tnet-train pretrain-stack --output runs/pretrain-stack
#   tnet-train pretrain-tune
data:
  train: ../../data/demo_train.h5
  valid: ../../data/demo_valid.h5
network:
  - {type: file, path: runs/pretrain-stack/final.h5}
  - linear
  - softmax
sgd: {learning_rate: 2.0, momentum: 0.9, weight_decay: 1e-5}
schedule: {type: cosine, epochs: 10}
