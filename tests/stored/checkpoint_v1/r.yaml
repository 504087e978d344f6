data: {train: train.h5, valid: train.h5}
network: [normalize, {type: lstm, cells: 3}, {type: dropout, rate: 0.1}, linear, softmax]
sgd: {momentum: 0.5, streams: 2, steps: 7, shuffle: false}
schedule: {type: cosine, epochs: 3}
export: []
