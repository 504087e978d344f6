# A word language model: an embedding, an LSTM and a sampled softmax.
# Its figure is the held-out perplexity. data/README.md describes the bundled text.
data:
  train: ../data/words_train.h5
  valid: ../data/words_valid.h5
network:
  - {type: embedding, units: 128, learning_rate_factor: 10}   # a row for each word that the archive names
  - {type: dropout, rate: 0.2}
  - {type: lstm, cells: 192, peepholes: false}
  - {type: dropout, rate: 0.3}
  - linear
  - softmax
objective: sampled_softmax   # validation uses the exact softmax
sgd: {learning_rate: 4.0, momentum: 0.5, clip_norm: 1, streams: 32, steps: 12, samples: 256}
schedule: {type: cosine, epochs: 8}
