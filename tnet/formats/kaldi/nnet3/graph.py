"""The nodes of an nnet3 network, and the layers that compute one of them."""

import copy
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from tnet.base.errors import TnetError, located
from tnet.components.base import Component
from tnet.components.softmax import Softmax
from tnet.components.splice import Splice
from tnet.components.timing import Timing
from tnet.formats.kaldi.nnet1_import import assemble
from tnet.formats.kaldi.nnet3 import components, descriptors
from tnet.formats.kaldi.nnet3.chains import Chaining, Link
from tnet.formats.kaldi.nnet3.components import EXTRACTION, POOLING, Stored
from tnet.formats.kaldi.nnet3.descriptors import Expression, Part, Summand, terms_of, width_of

_KINDS = ("input-node", "component-node", "dim-range-node", "output-node")
_IVECTOR = "ivector"


@dataclass(frozen=True)
class Node:
    kind: str
    name: str
    fields: dict[str, str]

    @classmethod
    def of(cls, line: str) -> "Node":
        kind, *parts = re.split(r"\s+([\w-]+)=", line)
        fields = dict(zip(parts[::2], parts[1::2], strict=True))
        if kind not in _KINDS or "name" not in fields:
            raise TnetError(f"the line {line[:80]!r} describes no node; is the file damaged or cut short?")
        return cls(kind, fields["name"], fields)

    @property
    def input(self) -> Expression:
        return descriptors.parse(
            self.fields.get("input-node" if self.kind == "dim-range-node" else "input", "")
        )

    def number(self, key: str, least: int = 1) -> int:
        text = self.fields.get(key, "")
        if not re.fullmatch(r"[0-9]{1,7}", text) or int(text) < least:
            raise TnetError(f"it has no usable {key}; correct it")
        return int(text)


class NodeGraph:
    """Holds a network's nodes with their components."""

    def __init__(self, nodes: list[Node], stored: Mapping[str, Stored]) -> None:
        self.nodes, self._stored = {node.name: node for node in nodes}, stored
        self.outputs = [node.name for node in nodes if node.kind == "output-node"]
        inputs = [node.name for node in nodes if node.kind == "input-node"]
        if not (inputs and self.outputs) or len(self.nodes) < len(nodes):
            raise TnetError("the network lacks an input or an output, or has a name twice; is it damaged?")
        self.features = "input" if "input" in inputs else min(inputs, key=lambda name: name == _IVECTOR)
        self.inputs: dict[str, int] = {}
        for name in [self.features, _IVECTOR] if _IVECTOR in inputs else [self.features]:
            with located(self.place(name)):
                self.inputs[name] = self.nodes[name].number("dim")

    def component(self, name: str) -> Stored | None:
        return self._stored.get(self.nodes[name].fields.get("component", ""))

    def is_extraction(self, name: str) -> bool:
        stored = self.component(name) if name in self.nodes else None
        return stored is not None and stored.kind == EXTRACTION

    def place(self, name: str) -> str:
        stored, component = self.component(name), self.nodes[name].fields.get("component")
        return f"node {name!r}" + (f" (component {component!r}, a {stored.kind}Component)" if stored else "")

    def _sources(self, name: str) -> list[str]:
        if self.nodes[name].kind == "input-node":
            return []
        with located(self.place(name)):
            return [word for word in descriptors.words_of(self.nodes[name].input) if word in self.nodes]

    def needed(self, target: str) -> list[str]:
        """List the nodes that `target` depends on, each after those that it reads, and then `target`."""
        order, path, loops = dict[str, None](), {target: iter(self._sources(target))}, []
        while path:
            name, sources = next(reversed(path.items()))
            source = next(sources, None)
            if source is None:
                order[path.popitem()[0]] = None
            elif source in path:
                loops.append(name)
            elif source not in order:
                path[source] = iter(self._sources(source))
        for name in (name for name in self.nodes if name in order):
            stored = self.component(name)
            if stored and stored.kind not in components.KINDS:
                raise TnetError(
                    f"{self.place(name)}: tnet does not read this component; it reads TDNN, TDNN-F "
                    "and x-vector networks"
                )
        if loops:
            raise TnetError(
                f"{self.place(loops[0])}: it depends on itself, and tnet reads no recurrent nnet3 network"
            )
        return list(order)

    def layers(self, target: str) -> list[Component]:
        """Make the layers that compute the node `target` from the features."""
        linker = _Linker(self)
        with np.errstate(all="ignore"):  # the values are checked once they are in a network
            for name in self.needed(target):
                with located(self.place(name)):
                    linker.add(self.nodes[name], name == target)
            # One splice alone repeats the edges just as nnet3 does.
            stacked = (
                sum(any(term.offset for term in terms_of(link.reads)) for link in linker.links.values()) > 1
            )
            layers = Chaining(linker.links, self.inputs, "unclamped_splice" if stacked else "splice").layers()
        match layers[-2:]:
            case [Softmax() as softmax, Splice(times=[_]) as delay]:  # what gives probabilities stays last
                layers[-2:] = delay, softmax
        width, *ivector = self.inputs.values()
        front = [assemble("ivector", width, size=size, name=_IVECTOR) for size in ivector]
        if stacked:
            front.append(
                assemble("repeat_edges", width + sum(ivector), frames=max(Timing.of(layers).context))
            )
        return front + layers or [assemble("identity", width)]


class _Linker:
    """Follows the nodes in order, and works out what each reads."""

    def __init__(self, graph: NodeGraph) -> None:
        self._graph, self.links = graph, dict[str, Link]()
        self._values = {name: [Part(width, (Summand(name),))] for name, width in graph.inputs.items()}
        self._timeless, self._pooled = set(graph.inputs) - {graph.features}, set[str]()
        self._spans = {graph.features: (0, 0)}  # the first and last input frame that a node's frame 0 reads
        self._used: set[str] = set()

    def _reads(self, node: Node) -> list[Part]:
        if node.kind == "input-node":
            if node.name not in self._values:
                raise TnetError("tnet gives a network no input but the features and one named 'ivector'")
            return self._values[node.name]
        for word in descriptors.words_of(node.input):
            if self._graph.is_extraction(word):
                raise TnetError(f"it reads the sums of {word!r}, which only a {POOLING}Component may")
        parts = descriptors.evaluate(node.input, self._values, self._timeless)
        if node.kind != "dim-range-node":
            return parts
        first, width = node.number("dim-offset", 0), node.number("dim")
        if len(parts) != 1 or first + width > parts[0].width:
            raise TnetError(f"its columns lie beyond the {width_of(parts)} of its input; correct them")
        return [Part(width, tuple(replace(term, first=term.first + first) for term in parts[0].terms))]

    def _extraction(self, node: Node) -> tuple[Node, Stored]:
        name = node.input
        stored = self._graph.component(name) if isinstance(name, str) and name in self._graph.nodes else None
        if not stored or stored.kind != EXTRACTION:
            raise TnetError(f"it must read a {EXTRACTION}Component directly")
        return self._graph.nodes[str(name)], stored

    def _span(self, name: str, reads: list[Part]) -> tuple[int, int]:
        """Note and give the first and last input frame that a node's frame 0 depends on."""
        terms = terms_of(reads)
        times = [term.offset + end for term in terms for end in self._spans.get(term.node, ())]
        pooled = any(term.node in self._pooled for term in terms)
        if times and pooled:
            raise TnetError("it joins frames with pooled statistics, which tnet does not read")
        if times:
            self._spans[name] = min(times), max(times)
        else:
            self._timeless.add(name)
            if pooled:
                self._pooled.add(name)
        return self._spans.get(name, (0, 0))

    def _component(self, node: Node) -> tuple[list[Part], list[Component]]:
        stored = self._graph.component(node.name)
        if not stored:
            raise TnetError(
                f"its component {node.fields.get('component', '')!r} is missing; is the file damaged?"
            )
        if stored.kind == POOLING:
            below, extraction = self._extraction(node)
            reads = self._reads(below)
            first, last = self._span(below.name, reads)
            self._timeless.add(node.name)
            self._pooled.add(node.name)
            margins = [max(0, -first), max(0, last)]
            return reads, components.statistics_pool(
                extraction.fields, stored.fields, width_of(reads), margins
            )
        if stored.kind == EXTRACTION:
            raise TnetError("tnet computes these sums only as a part of their pooling; choose a node above")
        reads, fields = self._reads(node), stored.fields
        if stored.kind == "Tdnn":
            frames = fields["TimeOffsets"].tolist()
            reads = [part for offset in frames for part in descriptors.shifted(reads, offset, self._timeless)]
        if node.fields["component"] in self._used:  # each use learns by itself
            fields = copy.deepcopy(fields)
        self._used.add(node.fields["component"])
        self._span(node.name, reads)
        layers = components.LAYERS[stored.kind](fields, width_of(reads))
        if layers and "LearningRate" in fields:
            layers[0].origin = {"<LearningRate>": fields["LearningRate"]}
        return reads, layers

    def add(self, node: Node, last: bool) -> None:
        if node.kind != "component-node":
            reads, layers = self._reads(node), list[Component]()
            self._values[node.name] = reads
            if not last:
                return
            self._span(node.name, reads)
        elif not last and self._graph.is_extraction(node.name):
            return
        else:
            reads, layers = self._component(node)
        width = layers[-1].output_width if layers else width_of(reads)
        name = node.name if node.kind in ("component-node", "dim-range-node") else None
        self.links[name or ""] = Link(name, self._graph.place(node.name), reads, layers, width)
        self._values[node.name] = [Part(width, (Summand(node.name),))]
