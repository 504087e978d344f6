"""A graph's nodes as one chain of layers.

A bypass becomes a `residual`. Whatever else a later node needs travels along in the row, beside the layers of
a `parallel`.
"""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import accumulate

from tnet.base.errors import located
from tnet.components.base import Component
from tnet.components.containers.parallel import Parallel
from tnet.components.containers.residual import Residual
from tnet.formats.kaldi.nnet1_import import assemble
from tnet.formats.kaldi.nnet3.descriptors import Part, Summand, choosing, reading, terms_of


@dataclass(frozen=True)
class Link:
    """A node, with what it reads and the layers that it puts that through."""

    name: str | None  # None for an output, which needs no layer to carry its name
    place: str  # for messages
    reads: list[Part]
    layers: list[Component]
    width: int

    @property
    def sources(self) -> list[str]:
        return list(dict.fromkeys(term.node for term in terms_of(self.reads)))


class Chaining:
    """Lays the links of a graph out as a list of layers."""

    def __init__(self, links: Mapping[str, Link], inputs: Mapping[str, int], splice: str) -> None:
        """Each link follows those that it reads, and the last needs all others. `splice` is a layer type."""
        self._links, self._inputs, self._splice = dict(links), inputs, splice
        self._widths = {**inputs, **{name: link.width for name, link in links.items()}}
        self._readers = Counter(source for link in links.values() for source in link.sources)
        for name in links:
            self._bypass(name)

    def _row(self, nodes: list[str]) -> dict[str, int]:
        return {node: self._widths[node] for node in nodes}

    def _layers(self, run: list[Link], row: Mapping[str, int]) -> list[Component]:
        """Give the layers of links of which each reads only the one before it. The first reads `row`."""
        layers: list[Component] = []
        for link in run:
            with located(link.place):
                own = reading(link.reads, row if link is run[0] else self._row(link.sources), self._splice)
            own += link.layers
            if link.name:
                own = own or [assemble("identity", link.width)]
                own[-1].name = link.name
            layers += own
        return layers

    def _private(self, node: str, start: str) -> list[str]:
        """List the nodes from `start` up to `node`, if they are a plain chain that nothing else reads."""
        path: list[str] = []
        while node != start:
            if node not in self._links or self._readers[node] > 1 or len(self._links[node].sources) != 1:
                return []
            path.insert(0, node)
            (node,) = self._links[node].sources
        return path

    def _bypass(self, name: str) -> None:
        """Put a residual in the place of a sum of one node and a chain above that node."""
        link = self._links[name]
        if len(link.reads) != 1 or len(link.reads[0].terms) != 2 or link.reads[0].constant:
            return
        width, (first, second) = link.reads[0].width, link.reads[0].terms
        for low, high in ((first, second), (second, first)):
            whole = all(not term.offset and self._widths[term.node] == width for term in (low, high))
            path = self._private(high.node, low.node) if whole else []
            if path:
                inner = self._layers([self._links.pop(node) for node in path], self._row([low.node]))
                with located(link.place):
                    layer = Residual.of(inner, scale=high.scale, bypass=low.scale)
                self._links[name] = replace(
                    link, reads=[Part(width, (Summand(low.node),))], layers=[layer, *link.layers]
                )
                self._readers[low.node] -= 1
                return

    def _runs(self) -> list[dict[str, Link]]:
        """Split the links into runs in which each reads only the one before it, and is its only reader."""
        runs: list[dict[str, Link]] = []
        last = None
        for name, link in self._links.items():
            if link.sources != [last] or self._readers[link.sources[0]] > 1:
                runs.append({})
            runs[-1][name], last = link, name
        return runs

    def layers(self) -> list[Component]:
        row, layers, waiting = dict(self._inputs), list[Component](), self._readers.copy()
        for named in self._runs():
            run = list(named.values())
            waiting.subtract(run[0].sources)
            kept = [node for node in row if waiting[node]]
            if kept:
                taken = [node for node in row if node in run[0].sources] or kept[:1]
                starts = dict(zip(row, accumulate(row.values(), initial=0), strict=False))
                columns = [starts[node] + at for node in taken + kept for at in range(row[node])]
                passing = assemble("identity", sum(self._row(kept).values()))
                branch = self._layers(run, self._row(taken))
                with located(run[0].place):
                    layers += [*choosing(columns, sum(row.values())), Parallel.of([branch, [passing]])]
            else:
                layers += self._layers(run, row)
            row = self._row([list(named)[-1], *kept])
        return layers
