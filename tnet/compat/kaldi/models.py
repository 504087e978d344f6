"""The programs that make, edit and describe networks."""

import re
import sys
from collections.abc import Iterator
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from tnet.base.errors import TnetError, located
from tnet.base.files import Inputs
from tnet.base.options import NonNegative, Positive, options
from tnet.compat.kaldi.program import KaldiProgram, Writing, files_of, read_model
from tnet.components.network import Network
from tnet.formats.kaldi import cmvn
from tnet.formats.kaldi import network as kaldi_network
from tnet.formats.kaldi import streams as kaldi_streams
from tnet.formats.kaldi.nnet1 import RATE, Record
from tnet.formats.kaldi.nnet1_export import records_of
from tnet.formats.kaldi.nnet1_import import layers_of
from tnet.formats.kaldi.primitives import Reader
from tnet.formats.networks import FORMATS, warn_of_losses

Count = Annotated[int, Field(ge=0)]


def _read_records(location: str, target: str | None = None) -> list[Record]:
    """Read a network as nnet1's components, and warn of what `target` will not hold."""
    network = read_model(location)
    if target:
        warn_of_losses(network, target, FORMATS["kaldi"])
    with located(location):
        return records_of(network.layers)


def _checked(records: list[Record], source: str) -> list[Record]:
    """Refuse new components that no program could read, such as those with NaN."""
    with located(source):
        network = Network(layers_of(records))
        network.check_finite()
    return records_of(network.layers)


def _nested(records: list[Record]) -> Iterator[Record]:
    for record in records:
        yield record
        for network in record.networks:
            yield from _nested(network)


@options
class Initialize(Writing):
    """Draws a network from a prototype."""

    name, usage, takes = "nnet-initialize", "<nnet-prototype-in> <nnet-out>", range(2, 3)

    seed: Count = kaldi_network.SEED

    def run(self, *arguments: str) -> None:
        with kaldi_streams.opened(arguments[0]) as reader:
            network = kaldi_network.draw_from(reader, self.seed)
        self.write(records_of(network.layers), arguments[1], Inputs(files_of(arguments[0])))


@options
class NnetCopy(Writing):
    """Copies a network, and may change its format, its dropout rate, or which components it has."""

    name, usage, takes = "nnet-copy", "<model-in> <model-out>", range(2, 3)

    dropout_rate: Annotated[float, Field(lt=1)] = -1.0
    from_parallel_component: str = ""
    remove_first_components: Count = 0
    remove_last_components: Count = 0
    remove_first_layers: Count = 0
    remove_last_layers: Count = 0

    def _branch(self, records: list[Record]) -> list[Record]:
        """Give the nested network that --from-parallel-component names."""
        parallel = {
            number: record.networks
            for number, record in enumerate(records, 1)
            if record.marker == "<ParallelComponent>"
        }
        place = re.fullmatch(r"(?:([0-9]{1,9}):)?([0-9]{1,9})", self.from_parallel_component)
        if place:
            networks = parallel.get(int(place[1] or min(parallel, default=0)), [])
            if 1 <= int(place[2]) <= len(networks):
                return networks[int(place[2]) - 1]
        raise TnetError(
            f"--from-parallel-component={self.from_parallel_component} names no nested network; "
            "give NETWORK or COMPONENT:NETWORK, counted from 1"
        )

    def run(self, *arguments: str) -> None:
        records = _read_records(*arguments)
        first = self.remove_first_components or self.remove_first_layers
        last = self.remove_last_components or self.remove_last_layers
        with located(arguments[0]):
            records = self._branch(records) if self.from_parallel_component else records
            if first + last >= len(records):
                raise TnetError(f"none of its {len(records)} components would be left; remove fewer")
        records = records[first : len(records) - last]
        for record in records:
            if record.marker == "<Dropout>" and self.dropout_rate >= 0:
                record.options["<DropoutRate>"] = self.dropout_rate
        self.write(records, arguments[1], Inputs(files_of(arguments[0])))


@options
class Concat(Writing):
    """Joins networks end to end."""

    name, usage, takes = "nnet-concat", "<nnet-in1> <...> <nnet-inN> <nnet-out>", range(3, sys.maxsize)

    def run(self, *arguments: str) -> None:
        *sources, target = arguments
        records: list[Record] = []
        for source in sources:
            more = _read_records(source, target)
            if records and records[-1].outputs != more[0].inputs:
                raise TnetError(
                    f"{source} takes {more[0].inputs} values but the network before it gives "
                    f"{records[-1].outputs}; make the widths meet"
                )
            records += more
        self.write(records, target, Inputs(files_of(*sources)))


@options
class CmvnToNnet(Writing):
    """Turns CMVN statistics into <AddShift> and <Rescale>."""

    name, usage, takes = "cmvn-to-nnet", "<transf-in> <nnet-out>", range(2, 3)

    binary: bool = False
    learn_rate_coef: NonNegative = 0.0
    std_dev: Positive = 1.0
    var_floor: Positive = cmvn.VARIANCE_FLOOR

    def run(self, *arguments: str) -> None:
        mean, variance = kaldi_streams.read_object(arguments[0], cmvn.read_moments)
        if floored := np.count_nonzero(variance <= self.var_floor):
            self.log(f"Very small variance in {floored} columns, flooring to {self.var_floor:g}", "WARNING")
        scale = self.std_dev / np.maximum(variance, self.var_floor) ** 0.5
        records = [
            Record(marker, len(mean), len(mean), {RATE: self.learn_rate_coef}, [values])
            for marker, values in (("<AddShift>", -mean), ("<Rescale>", scale))
        ]
        self.write(_checked(records, arguments[0]), arguments[1], Inputs(files_of(arguments[0])))


@options
class TransfToNnet(Writing):
    """Turns a matrix into a <LinearTransform>."""

    name, usage, takes = "transf-to-nnet", "<transf-in> <nnet-out>", range(2, 3)

    binary: bool = False

    def run(self, *arguments: str) -> None:
        matrix = kaldi_streams.read_object(arguments[0], Reader.matrix)
        if not matrix.size:
            raise TnetError(f"{arguments[0]}: the matrix is empty; give a transform such as final.mat")
        records = [Record("<LinearTransform>", len(matrix), matrix.shape[1], items=[matrix])]
        self.write(_checked(records, arguments[0]), arguments[1], Inputs(files_of(arguments[0])))


def _weights(record: Record) -> list[NDArray[Any]]:
    return [item for item in record.items if isinstance(item, np.ndarray) and item.dtype.kind == "f"]


def _moments(values: NDArray[Any]) -> str:
    mean = values.mean(dtype=np.float64)
    centred = values.astype(np.float64) - mean
    deviation = centred.std()
    standard = centred / (deviation or 1)
    squares = standard * standard
    return (
        f"( min {values.min():g}, max {values.max():g}, mean {mean:g}, stddev {deviation:g}, "
        f"skewness {(squares * standard).mean():g}, kurtosis {(squares * squares).mean() - 3:g} )"
    )


def _description(records: list[Record]) -> Iterator[str]:
    """Give the lines that nnet-info prints."""
    count = sum(array.size for record in _nested(records) for array in _weights(record))
    yield f"num-components {len(records)}"
    yield f"input-dim {records[0].inputs}"
    yield f"output-dim {records[-1].outputs}"
    yield f"number-of-parameters {count / 1e6:g} millions"
    for number, record in enumerate(records, 1):
        sizes = f"input-dim {record.inputs}, output-dim {record.outputs}"
        yield f"component {number} : {record.marker}, {sizes}, "
        if record.options:
            yield "  " + " ".join(f"{token} {value}" for token, value in record.options.items())
        if record.marker == "<Splice>":
            yield f"  frame_offsets [ {' '.join(map(str, record.items[0]))} ]"
        for array in _weights(record):
            yield f"  {'matrix' if array.ndim == 2 else 'vector'} {_moments(array)}"
        for index, network in enumerate(record.networks, 1):
            yield f"  nested_network #{index}"
            yield from (f"    {line}" for line in _description(network))


@options
class Info(KaldiProgram):
    """Describes a network."""

    name, usage, takes = "nnet-info", "<nnet-in>", range(1, 2)

    def run(self, *arguments: str) -> None:
        print(*_description(_read_records(arguments[0])), sep="\n")
        self.log(f"Printed info about {arguments[0]}")
