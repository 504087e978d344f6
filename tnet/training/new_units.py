"""Gives a recogniser that trains on an output for each unit that its new transcripts need."""

import logging

import numpy as np

from tnet.components.linear import Linear
from tnet.components.network import Network
from tnet.speech.tokenizer import Tokenizer
from tnet.speech.units import Units
from tnet.training.wording import first_few

log = logging.getLogger(__name__)


def add_outputs(network: Network, units: Units) -> None:
    """Give a recogniser other `units`, which begin with those that it has."""
    assert network.units
    known, width = network.output_width, len(units.symbols)
    if width > known:
        layers = network.layers[-2:]
        linear, softmax, names = layers[0], layers[-1], first_few(units.symbols[known:])
        if type(linear) is not Linear or not network.softmax or len(network.softmax.blocks) > 1:
            log.warning("only a network that ends in linear and softmax can gain outputs for %s", names)
            return
        spoken = np.delete(np.arange(known), list(Tokenizer(network.units).silent))
        trained, linear.units = linear.parameters, width
        softmax.connect(linear.connect(linear.input_width).output_width)
        for name, parameter in linear.parameters.items():
            parameter.value[:known] = trained[name].value
            # A mean never scores highest, so the recogniser begins with the answers that it gave before.
            parameter.value[known:] = trained[name].value[spoken].mean(axis=0)
        network.classes = None
        log.info("the recogniser keeps its %d outputs, and gains %d: %s", known, width - known, names)
    network.units = units
