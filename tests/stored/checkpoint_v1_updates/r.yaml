data: {train: train.h5, valid: 0.2}
network: [linear, softmax]
export: []
sgd: {batch_size: 12, momentum: 0.5, accumulate: 2}
schedule: {type: cosine, epochs: 3, validate_every: 3}
