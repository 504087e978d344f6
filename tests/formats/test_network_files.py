"""Networks in TNet text and HDF5."""

import codecs
import tracemalloc
from pathlib import Path

import h5py
import numpy as np
import pytest

from tests.helpers import layer, make_network, values
from tnet import TnetError
from tnet.base.files import write_text
from tnet.formats.networks import read_network, write_network

EVERYTHING = [
    layer("splice", offsets=[-2, 0, 1]),
    "normalize",
    layer("discrete_linear", blocks=3, units=6),
    "sigmoid",
    layer("discrete_linear", inputs=[1, 5], outputs=[3, 1]),
    "tanh",
    "scale",
    "shift",
    layer("shared_linear", instances=2, units=6),
    "relu",
    layer("block_softmax", sizes=[2, 4]),
    layer("linear", units=3, name="top"),
    "softmax",
]
SMALL = "<biasedlinearity> 2 3\nm 2 3\n1 2 3\n4 5 6.5\nv 2  0.25 -1\n<softmax> 2 2\n"


def bits(network):
    return [(each.kind, each.output_width) for each in network.layers], [
        each.tobytes() for each in values(network)
    ]


@pytest.mark.parametrize("name", ["net.nnet", "net.h5"])
def test_a_round_trip_keeps_every_bit(folder, name):
    network, random = make_network(2, [*EVERYTHING, layer("linear", units=30_000)]), np.random.default_rng(0)
    for parameter in network.parameters():
        patterns = random.integers(2**32, size=parameter.value.shape, dtype=np.uint32).view(np.float32)
        parameter.value[...] = np.where(np.isfinite(patterns), patterns, 0)
    limits = np.finfo(np.float32)
    network.layers[-1].bias.value[:5] = [-0.0, limits.max, limits.min, limits.smallest_subnormal, limits.tiny]
    write_network(network, folder / name)
    assert bits(read_network(folder / name)) == bits(network)


def test_text_is_written_as_tnet_writes_it(folder):
    Path("in.nnet").write_text(SMALL)
    write_network(read_network(Path("in.nnet")), Path("out.nnet"))
    assert Path("out.nnet").read_text() == SMALL
    write_network(make_network(2, EVERYTHING), Path("out.nnet"))
    assert " ".join(word for word in Path("out.nnet").read_text().split() if word[0] == "<") == (
        "<expand> <bias> <window> <discretelinearity> <sigmoid> <discretelinearity> <tanh> <window> <bias> "
        "<sharedlinearity> <relu> <blocksoftmax> <biasedlinearity> <softmax>"
    )


@pytest.mark.parametrize(
    "text",
    [
        SMALL.replace("\n", "\r\n").encode(),
        SMALL.replace("\n", "\r").encode(),
        codecs.BOM_UTF8 + SMALL.encode(),
        SMALL.replace(" ", "\t").upper().encode(),
        ("\n\n" + SMALL.replace(" ", "\n\n") + "<endblock>\n").encode(),
        " ".join(SMALL.split()).replace("6.5", "+65E-1").replace("0.25", "." + "25".ljust(99, "0")).encode(),
        SMALL.replace(" ", " " * 300_000).encode()[:-1].lstrip(),
    ],
    ids=range(7),
)
def test_text_as_people_save_it(folder, text):
    Path("net").write_bytes(text)
    assert [each.tolist() for each in values(read_network(Path("net")))] == [
        [[1, 2, 3], [4, 5, 6.5]],
        [0.25, -1],
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            SMALL[:37],
            "line 4: the file ends inside a 2 x 3 matrix, after 5 of its 6 numbers; it was cut short",
        ),
        (SMALL.replace("4 5", "4"), "line 5: a 2 x 3 matrix needs 6 finite numbers, but number 6 is 'v'"),
        (SMALL.replace("4 5", "4 5 5"), "line 4: expected a vector .* but found '6.5'"),
        (SMALL.replace("6.5", "nan"), "line 4: .* number 6 is 'nan'"),
        (SMALL.replace("6.5", "1e39"), "line 4: .* number 6 is '1e39'"),
        (SMALL.replace("6.5", "6,5"), "line 4: .* number 6 is '6,5'"),
        (SMALL.replace("m 2 3", "m 3 2"), "line 2: found a 3 x 2 matrix .* a row for each output"),
        (SMALL.replace("softmax", "sofmax"), "line 6: unknown tag '<sofmax>'; did you mean '<softmax>'"),
        (
            SMALL.replace("x> 2 2", "x> 3 3"),
            "line 6: <softmax> takes 3 values but the layer before it gives 2",
        ),
        (SMALL.replace("x> 2 2", "x> 3 2"), "line 6: <softmax> gives 2 values, not 3"),
        (SMALL + "<endblock>\n" + SMALL, "line 7: more follows this <endblock>"),
        ("<window> 3 3\nv 2 1 1", "line 2: found a vector of 2 where the layer's header calls for 3"),
        ("<blocksoftmax> 3 3\nv 2 1 1", "line 1: <blocksoftmax>: the softmax blocks add up to 2"),
        ("<expand> 2 1\nv 2 0 0.5", "line 2: this vector should hold whole numbers"),
        ("<sharedlinearity> 4 4 3", "line 1: 3 instances do not divide"),
        ("<discretelinearity> 1 2 1 m 1 1 5 v 1 0", "line 1: .*the blocks take 1 values but are given 2"),
        ("<sigmoid> 0 0", "line 1: expected the number of outputs"),
        ("\n", "no layers"),
        ("version https://git-lfs.github.com/spec/v1", "not a network"),
    ],
)
def test_bad_text_is_refused_with_its_line(folder, text, message):
    Path("bad.nnet").write_text(text)
    with pytest.raises(TnetError, match=f"^bad.nnet.*{message}"):
        read_network(Path("bad.nnet"))


def test_a_false_size_allocates_nothing_large(folder):
    Path("bad.nnet").write_text("<biasedlinearity> 900000 900000 m 900000 900000 1 2 3")
    tracemalloc.start()
    with pytest.raises(TnetError, match="after 3 of its 810000000000 numbers"):
        read_network(Path("bad.nnet"))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1 << 20


def test_text_cut_anywhere_is_refused_or_is_a_prefix(folder):
    write_network(whole := make_network(2, EVERYTHING), Path("net.nnet"))
    text = Path("net.nnet").read_text()
    for end in (index for index, letter in enumerate(text) if letter.isspace()):
        Path("cut.nnet").write_text(text[:end])
        if text[end:].lstrip()[:1] in ("<", ""):
            kept = bits(read_network(Path("cut.nnet")))[1]
            assert kept == bits(whole)[1][: len(kept)]
        else:
            with pytest.raises(TnetError, match="cut short"):
                read_network(Path("cut.nnet"))


def test_damage_to_hdf5_never_gives_another_network(folder):
    network, random = make_network(2, EVERYTHING), np.random.default_rng(0)
    network.classes, network.priors = ["a", "b", "č"], np.array([0.5, 0.25, 0.25])
    write_network(network, Path("net.h5"))
    intact, refused = Path("net.h5").read_bytes(), 0
    for trial, place in enumerate(random.integers(len(intact), size=150)):
        damaged = intact[:place] + (bytes([intact[place] ^ 4]) + intact[place + 1 :] if trial % 10 else b"")
        Path(f"{trial}.h5").write_bytes(damaged)
        try:
            loaded = read_network(Path(f"{trial}.h5"))
        except TnetError:
            refused += 1
        else:
            assert (bits(loaded), loaded.classes, loaded.names) == (
                bits(network),
                network.classes,
                network.names,
            )
    assert refused > 50


def test_a_later_format_version_asks_for_an_upgrade(folder):
    write_network(make_network(2, ["relu"]), Path("net.h5"))
    with h5py.File("net.h5", "r+") as file:
        file.attrs["version"] = 99
    with pytest.raises(TnetError, match="upgrade tnet"):
        read_network(Path("net.h5"))


@pytest.mark.parametrize("name", ["net.nnet", "net.h5"])
def test_a_failed_write_leaves_the_old_file_and_no_litter(folder, name, monkeypatch):
    network = make_network(2, EVERYTHING)
    write_text(Path(name), "precious")

    def full(descriptor):
        raise OSError(28, "")

    monkeypatch.setattr("os.fsync", full)
    with pytest.raises(TnetError, match="No space left on device"):
        write_network(network, Path(name))
    network.layers[-2].weights.value[0, 0] = np.nan
    with pytest.raises(TnetError, match="layer 'top' has NaN"):
        write_network(network, Path(name))
    assert [(path.name, path.read_text()) for path in folder.iterdir()] == [(name, "precious")]


def test_one_long_class_name_does_not_widen_the_others(folder):
    network = make_network(1000, ["softmax"])
    network.classes = ["x" * 5000, *map(str, range(999))]
    write_network(network, Path("net.h5"))
    assert Path("net.h5").stat().st_size < 50_000 and read_network(Path("net.h5")).classes == network.classes


@pytest.mark.parametrize(
    ("start", "line", "end"),
    [
        ("", "<sigmoid> 4 4", "never read"),
        ("<blockarray> 4 4 1 <block> 1", "<sigmoid> 4 4", "<endblock>"),
        ("<Nnet>", "<Sigmoid> 4 4", "never read"),
        ("<NnetProto>", "<Sigmoid> <InputDim> 4 <OutputDim> 4", "never read"),
        ("<Nnet3>\ninput-node name=input dim=4\noutput-node", "component-node", "never read"),
    ],
)
def test_too_many_layers_are_refused_at_once(folder, monkeypatch, start, line, end):
    monkeypatch.setattr("tnet.components.network.MAX_LAYERS", 5)
    Path("net").write_text("\n".join([start, *[line] * (6 - ("block" in start)), end]))
    with pytest.raises(TnetError, match="net: a network may have 5 layers"):
        read_network(Path("net"))


@pytest.mark.parametrize(
    ("node", "name", "value", "limit"),
    [("/", "layers", 10_001, "10000 layers"), ("layers/0", "input_width", 1 << 40, "limit is 16777216")],
)
def test_the_limits_hold_for_hdf5(folder, node, name, value, limit):
    write_network(make_network(2, [layer("linear", units=2)]), Path("net.h5"))
    with h5py.File("net.h5", "r+") as file:
        file[node].attrs[name] = value
    with pytest.raises(TnetError, match=limit):
        read_network(Path("net.h5"))
