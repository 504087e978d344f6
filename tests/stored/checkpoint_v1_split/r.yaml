data: {train: train.h5, valid: 0.2}
network: [linear]
objective: mse
sgd: {batch_size: 16}
schedule: {type: cosine, epochs: 3}
seed: 3
export: []
