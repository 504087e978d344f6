"""Kaldi's nnet3 models: their files, their components, and their graphs as chains of layers.

`components.py` lists the components that are read, and `descriptors.py` the connections. Where a node
becomes several layers, the last has its name. Anything else that the chosen output needs is refused:
recurrence, attention, `TimeHeightConvolution`, `add-log-stddev`, and statistics over a moving window.

An x-vector is that of `nnet3-xvector-compute --min-chunk-size=25`, except that tnet pools all of an
utterance, where Kaldi stops at the pooling's context or averages over chunks. In fine-tuning, fixed
transforms and scales stay as they are, dropout and SpecAugment stay off, and there is no orthonormal
constraint.
"""
