"""An nnet3 file: a raw network, or an acoustic model, which has priors after it."""

import logging

import numpy as np
from numpy.typing import NDArray

from tnet.base.errors import located
from tnet.components.network import Network, check_layer_count
from tnet.formats.kaldi.nnet3.components import read_component
from tnet.formats.kaldi.nnet3.graph import Node, NodeGraph
from tnet.formats.kaldi.primitives import Reader

log = logging.getLogger(__name__)


class _Nodes:
    """Makes the network that ends at any node."""

    def __init__(self, graph: NodeGraph, priors: NDArray[np.float64]) -> None:
        self._graph, self._priors, self.names, self.outputs = graph, priors, list(graph.nodes), graph.outputs
        self.default = "output" if "output" in graph.outputs else graph.outputs[0]

    def network(self, name: str) -> Network:
        network = Network(self._graph.layers(name), nodes=self)
        network.check_finite()
        if name in self.outputs and len(self._priors) == network.output_width:
            network.priors = self._priors
        return network


def _priors(reader: Reader) -> NDArray[np.float64]:
    for token in ("<LeftContext>", "<RightContext>"):
        reader.expect(token)
        reader.integer()
    reader.expect("<Priors>")
    priors = reader.vector(np.float64)
    if not ((priors >= 0) & (priors < np.inf)).all():
        raise reader.error("the priors are not all probabilities; is the file damaged?")
    return priors


def read_model(reader: Reader, acoustic: bool) -> Network:
    """Read an nnet3 network. Of an `acoustic` model, the transition model has been read already."""
    reader.expect("<Nnet3>")
    lines = []
    while reader.peek() not in ("<NumComponents>", ""):
        lines.append(reader.line().strip().decode(errors="replace"))
    with located(reader.name):
        check_layer_count(len(lines) - 2)  # but for the input and the output
    reader.expect("<NumComponents>")
    stored = {}
    for _ in range(reader.count()):
        reader.expect("<ComponentName>")
        name = reader.token("a name")
        stored[name] = read_component(reader)
    reader.expect("</Nnet3>")
    priors = _priors(reader) if acoustic or reader.peek() == "<LeftContext>" else np.zeros(0)
    with located(reader.name):
        nodes = _Nodes(NodeGraph([*map(Node.of, lines)], stored), priors)
        if nodes.default != "output" and len(nodes.outputs) > 1:
            log.info("%s: no node is named 'output', so the default is %r", reader.name, nodes.default)
        return nodes.network(nodes.default)
