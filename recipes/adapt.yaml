# A new output layer on a frozen network in TNet's text format.
# The old network tells 11 broad classes apart, and the new layer learns 39 phones from its hidden units.
data:
  train: ../data/demo_train.h5
  valid: ../data/demo_valid.h5
network:
  - type: file
    path: files/broad_classes.nnet
    up_to: sigmoid1              # leaves out the old output layer; tnet-info lists the layers' names
    learning_rate_factor: 0      # frozen; above 0, the old layers are tuned too
  - linear
  - softmax
sgd: {learning_rate: 4.0, momentum: 0.9}
schedule: {type: cosine, epochs: 10}
