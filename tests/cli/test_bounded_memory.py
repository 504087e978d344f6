"""Long utterances pass through tnet-forward, tnet-pack and tnet-score in pieces."""

import tracemalloc
from pathlib import Path

import numpy as np
import pytest

from tests.helpers import forward, layer, make_network, write_archive
from tests.sounds import packed
from tnet.backends.cpu.ops import CpuOps
from tnet.corpus.extractor import feature_stream
from tnet.corpus.reading import open_corpus
from tnet.formats.hdf5 import archive
from tnet.formats.networks import write_network
from tnet.inference.forward import ForwardPass

pytestmark = pytest.mark.usefixtures("folder")

LENGTHS = [3, 41, 0, 2, 16, 9]
X = np.random.default_rng(0).normal(size=(sum(LENGTHS), 4)).astype(np.float32)
LABELS = np.arange(len(X)) // 5 % 3
HIDDEN = {
    "splice": [layer("splice", context=9), layer("linear", units=4), layer("splice", offsets=[-2, 1])],
    "lstm": [layer("splice", context=1), layer("lstm", cells=3)],
    "bidirectional": [layer("lstm", cells=3, bidirectional=True)],
}


@pytest.fixture
def shrink(monkeypatch):
    write_archive(
        "in.h5", features=X, labels=LABELS, offsets=np.cumsum([0, *LENGTHS]), speakers=list("aabbcc")
    )

    def run():
        monkeypatch.setattr("tnet.speech.frames.GROUP_FRAMES", 7)
        monkeypatch.setattr("tnet.inference.batched.OUTPUT_VALUES", 12)
        monkeypatch.setattr("tnet.inference.batched.FEWEST_FRAMES", 1)

    return run


def network_with(hidden):
    network = make_network(4, [*HIDDEN[hidden], layer("linear", units=3), "softmax"])
    write_network(network, Path("net.h5"))
    return network


@pytest.mark.parametrize("hidden", HIDDEN)
def test_pieces_give_what_whole_utterances_do(ops, shrink, hidden):
    network = network_with(hidden)
    shrink()
    stream = ForwardPass(ops, network)(archive.read_stream(Path("in.h5")))
    blocks = [block for _, frames in stream for block in frames.columns]
    # The last block also has the outputs that waited for their right context, or for a full step.
    assert (
        max(len(block["features"]) for block in blocks)
        == {"splice": 13, "lstm": 4, "bidirectional": 41}[hidden]
    )
    outputs = np.vstack([block["features"] for block in blocks])
    np.testing.assert_allclose(outputs, forward(CpuOps(), network, X, LENGTHS), atol=1e-5)
    np.testing.assert_array_equal(np.concatenate([block["labels"] for block in blocks]), LABELS)


@pytest.mark.parametrize("output", ["y.h5", "y.npz", "ark:y.ark", "ark,t:y.ark", "htk:y"])
def test_every_writer_joins_the_pieces(command, shrink, output):
    expected = forward(CpuOps(), network_with("splice"), X, LENGTHS)
    shrink()
    assert command("forward", "net.h5", "in.h5", output)[0] == 0
    Path("y.scp").write_text("\n".join(f"y/utt{index}.fea" for index in range(6)))
    found = [
        each
        for group in feature_stream(open_corpus(output.replace("htk:y", "y.scp"))).batches()
        for each in group.each()
    ]
    assert [(name, len(rows)) for name, rows in found] == [(f"utt{at}", n) for at, n in enumerate(LENGTHS)]
    np.testing.assert_allclose(np.vstack([rows for _, rows in found]), expected, atol=1e-5)


def test_segments_and_scores_do_not_depend_on_the_pieces(command, shrink):
    def answers():
        command("forward", "net.h5", "in.h5", "y.ctm", "--penalty", "1")
        return Path("y.ctm").read_text(), command("score", "net.h5", "in.h5", "--penalty", "1")[1]

    network_with("splice")
    whole = answers()
    shrink()
    assert answers() == whole and whole[0].count("utt1") > 3 and "phone error rate" in whole[1]


def test_pack_gives_each_piece_its_labels_and_weights(command, refusal, shrink):
    np.savez("numbers.npz", **{f"utt{index}": np.arange(length) for index, length in enumerate(LENGTHS)})
    shrink()
    data = packed(command, "in.h5", "--labels", "numbers.npz", "--weights", "numbers.npz")
    assert np.diff(data.offsets).tolist() == LENGTHS and data.speakers == list("aabbcc")
    np.testing.assert_array_equal(data.features, X)
    for name in ("labels", "weights"):
        np.testing.assert_array_equal(data.columns[name], np.concatenate([np.arange(n) for n in LENGTHS]))
    write_archive("in.h5", features=np.where(np.arange(len(X))[:, None] == 30, np.nan, X))
    assert "'utt0', frame 30" in refusal("pack", "in.h5", "out.h5")


@pytest.mark.parametrize("arguments", ["pack in.h5 y.h5", "forward net.h5 in.h5 y.npz"])
def test_an_archive_of_one_utterance_is_never_held_whole(command, arguments):
    features = np.ones((250_000, 40), np.float32)
    write_network(make_network(40, [layer("splice", context=1), layer("linear", units=40)]), Path("net.h5"))
    write_archive("in.h5", features=features[:9000])
    command(*arguments.split())  # what is imported and compiled once is not counted
    write_archive("in.h5", features=features)
    tracemalloc.start()
    status, peak = command(*arguments.split())[0], tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert status == 0 and peak < features.nbytes / 2
