# A network with a narrow layer, whose outputs are features for the stage bottleneck-classify.
# `tnet-forward --layer bottleneck` extracts them; scripts/bottleneck.sh runs all the stages.
data:
  train: ../data/demo_train.h5
  valid: ../data/demo_valid.h5
network:
  - {type: hamming_dct, context: 5, coefficients: 6}
  - normalize
  - {type: linear, units: 384}
  - relu
  - {type: linear, units: 30, name: bottleneck}    # no function follows, so the features are not squashed
  - {type: linear, units: 256}
  - relu
  - linear
  - softmax
sgd: {learning_rate: 0.3, momentum: 0.9, weight_decay: 1e-4}
schedule: {type: cosine, epochs: 6}
