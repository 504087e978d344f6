# Shared hidden layers under a block softmax, with a block for each language or task.
# The bundled speech is all English, so the two "languages" are made up: half of these prompts are labelled
# with phones, and the other half with broad classes. The archive's labels have a column for each block,
# counted from 0 within it, and -1 in the columns of the other languages.
data:
  train: files/two_tasks_train.h5
  valid: files/two_tasks_valid.h5
network:
  - {type: splice, context: 5}
  - normalize
  - {type: linear, units: 256}
  - relu
  - {type: dropout, rate: 0.2}
  - {type: linear, units: 256, name: shared}
  - relu
  - {type: dropout, rate: 0.2}
  - linear                                    # as wide as the blocks together
  - {type: block_softmax, sizes: [39, 11]}    # a frame teaches only the block that labels it
sgd: {learning_rate: 0.5, momentum: 0.9, weight_decay: 1e-4}
schedule: {type: cosine, epochs: 15}
