"""TNet's text networks, and SNet's transforms.

A network is a sequence of `<tag> OUTPUTS INPUTS`, each followed by its payload. A matrix is `m ROWS
COLUMNS` and its numbers, with a row for each output, and a vector is `v LENGTH` and its numbers. Any white
space separates words, and letter case does not matter. tnet writes nine digits, so each float32 is read
back exactly. There is no end mark, so a file that was cut between two layers or inside its last number
cannot be told from a whole one. These are TNet's own tags:

    <biasedlinearity>    linear           matrix, vector
    <discretelinearity>  discrete_linear  K, K matrices, one vector
    <sharedlinearity>    shared_linear    K, one instance's matrix and vector
    <sparselinearity>    sparse_linear    matrix, vector; optionally the mask, and the accumulator
    <blocklinearity>     block_transform  one matrix
    <sigmoid> <softmax> <log>             nothing
    <blocksoftmax>       block_softmax    vector of sizes
    <expand>             splice           vector of offsets
    <bias> <window>      shift, scale     vector; the two in a row are `normalize`
    <rbm> <rbmsparse>    rbm              two unit types, matrix, visible and hidden bias; sparsity cost
    <recurrent>          recurrent        the input and recurrent weights as one matrix, vector
    <copy>               copy             vector of columns, from 1
    <transpose>          transpose        the number of frames
    <blockarray>         parallel         K; K times <block>, its number from 1, layers, <endblock>

The original programs read `<blocksoftmax>` only on the CPU, `<discretelinearity>`, `<sparselinearity>` and
the RBMs only on CUDA, and `<recurrent>` only in TRecurrentCu. They cannot read the tags below, each of
which has a vector for each option (0 if it is not set) and then its parameters:

    <relu> <tanh>
    <reshape>            shape
    <conv>               input_shape, filters, size, step, padding; a row for each filter, bias
    <maxpool> <avgpool>  input_shape, size, step
    <batchnorm>          channels; gain, bias, running mean, running variance
    <dropout>            rate
    <lstm>               cells, projection, peepholes, bidirectional, the four clips; for each direction
                         the input weights, recurrent weights, bias, peepholes and projection
    <embedding>          vocabulary, units, combine (0 for sum, 1 for mean); the table
"""
