# A phone classifier on bottleneck features. The labels travel with them into the new archives.
#   tnet-train bottleneck --output runs/bottleneck
#   tnet-forward runs/bottleneck/final.h5 ../../data/demo_train.h5 runs/bottleneck/train.h5 --layer bottleneck
#   tnet-forward runs/bottleneck/final.h5 ../../data/demo_valid.h5 runs/bottleneck/valid.h5 --layer bottleneck
#   tnet-train bottleneck-classify
data:
  train: runs/bottleneck/train.h5
  valid: runs/bottleneck/valid.h5
network:
  - {type: splice, offsets: [-10, -5, 0, 5, 10]}    # each feature already covers 11 frames
  - normalize
  - {type: linear, units: 384}
  - relu
  - {type: dropout, rate: 0.3}
  - linear
  - softmax
sgd: {learning_rate: 0.5, momentum: 0.9, weight_decay: 1e-4}
schedule: {type: cosine, epochs: 6}
