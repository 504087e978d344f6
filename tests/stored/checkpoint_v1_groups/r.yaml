data: {train: train.h5, valid: 0.2}
network: [linear, softmax]
export: []
sgd: {batch_size: 24, momentum: 0.5}
schedule: {type: cosine, epochs: 3}
