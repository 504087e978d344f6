"""Kaldi's tables: against its own files, through the commands, and with live Kaldi if it is on the PATH."""

import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import h5py
import numpy as np
import pytest
import yaml

from tests.damage import count_refusals
from tests.helpers import ROOT, layer, make_network, reference_forward
from tnet.base.errors import TnetError
from tnet.base.files import Inputs, write_text
from tnet.formats.kaldi.labels import read_labels
from tnet.formats.kaldi.primitives import Reader, Writer
from tnet.formats.kaldi.tables import Table, writing
from tnet.formats.networks import read_network, write_network

GOLDEN = ROOT / "tests/golden/kaldi"


def dense_posteriors(table):
    return {
        key: ((each.ids[..., None] == np.arange(7)) * each.weights[..., None]).sum(axis=1)
        for key, each in read_labels(table).items()
    }


READERS = {
    "matrix": lambda table: table.by_key(Reader.matrix),
    "DM": lambda table: table.by_key(lambda reader: reader.matrix(np.float64)),
    "vector": lambda table: table.by_key(Reader.vector),
    "int-vector": read_labels,
    "posterior": dense_posteriors,
}
FILES = [
    pytest.param(path.parent, file, case["tolerance"], id=f"{case['name']} {file['read']}")
    for path in sorted(GOLDEN.glob("ark_*/case.yaml"))
    for case in [yaml.safe_load(path.read_text())]
    for file in case["files"]
]


def assert_same(found, expected, atol=0, rtol=0):
    assert list(found) == list(expected)
    for key, value in found.items():
        assert value.shape == expected[key].shape
        np.testing.assert_allclose(value, expected[key], rtol, atol)


def matrices(specifier):
    return Table(specifier).by_key(Reader.matrix)


def write_table(specifier, arrays):
    with writing(specifier, Writer.matrix, Inputs([])) as add:
        for key, value in arrays.items():
            add(key, value)


@pytest.fixture
def features(folder):
    random, lengths = np.random.default_rng(0), {"b": 3, "č/1": 1, "a": 2}
    arrays = {key: random.normal(size=(length, 4)).astype(np.float32) for key, length in lengths.items()}
    write_table("ark,scp:in.ark,in.scp", arrays)
    return arrays


@pytest.fixture
def expected(features):
    """The outputs of the network in net.h5."""
    network = make_network(4, [layer("splice", context=1), layer("linear", units=2), "softmax"])
    write_network(network, Path("net.h5"))
    return {key: reference_forward(network, each, [len(each)]) for key, each in features.items()}


@pytest.mark.parametrize(("case", "file", "tolerance"), FILES)
def test_golden_tables(case, file, tolerance, monkeypatch):
    monkeypatch.chdir(case)
    read = READERS["DM" if file.get("holds") == "DM" else file["type"]]
    assert_same(read(Table(file["read"])), np.load(file["expected"]), **tolerance)


@pytest.mark.parametrize(("case", "file", "tolerance"), FILES)
def test_damaged_tables(case, file, tolerance, folder):
    shutil.copytree(case, folder, dirs_exist_ok=True)
    path, read = Path(file["read"][4:]), READERS[file["type"]]
    assert count_refusals(path, lambda: read(Table(file["read"])), 60) >= 10


def test_a_written_archive_and_list_are_kaldis_byte_for_byte(folder):
    write_table("ark,scp:data.ark,data.scp", np.load(GOLDEN / "ark_scp/input.npz"))
    for name in ("data.ark", "data.scp"):
        assert Path(name).read_bytes() == (GOLDEN / "ark_scp" / name).read_bytes()


def test_an_empty_compressed_matrix(folder):
    Path("ark").write_bytes(b"a \0BCM " + bytes(20) + b"b [ 1 ]")
    assert_same(matrices("ark:ark"), {"a": np.zeros((0, 0)), "b": np.ones((1, 1))})


def test_cmvn_statistics_are_a_front_end():
    frames = np.concatenate(list(np.load(GOLDEN / "ark_cmvn/input.npz").values()))
    found = reference_forward(read_network(GOLDEN / "ark_cmvn/global.cmvn"), frames, [len(frames)])
    np.testing.assert_allclose(found, (frames - frames.mean(axis=0)) / frames.std(axis=0), atol=1e-5)
    with pytest.raises(TnetError, match="no CMVN statistics"):
        read_network(GOLDEN / "ark_scp/single.mat")


@pytest.mark.parametrize(
    ("source", "target", "result"),
    [
        ("ark:in.ark", "ark:out", "ark:out"),
        ("scp,s,cs:in.scp", "ark,t,scp:out,list", "scp:list"),
        ("ark,bg:cat in.ark |", "ark,f:| gzip > out.gz", "ark:gunzip -c out.gz |"),
        ("scp:cat in.scp |", "scp:places", "scp:places"),
    ],
)
def test_forward(command, expected, source, target, result):
    Path("places").write_text("\ufeffb\tb.mat\r\n\r\nč/1 c.mat\r\na a.mat")
    assert command("forward", "net.h5", source, target)[0] == 0
    assert_same(matrices(result), expected, atol=1e-6)


@pytest.mark.parametrize("source", ["ark:in.ark", "ark:cat in.ark |"])
def test_empty_utterances_pass_through(command, features, expected, source):
    empty = np.zeros((0, 0))
    write_table("ark:in.ark", {"first": empty} | features | {"last": empty})
    assert command("forward", "net.h5", source, "ark:out")[0] == 0
    assert_same(matrices("ark:out"), {"first": empty} | expected | {"last": empty}, atol=1e-6)


def test_a_decoder_gets_each_utterance_before_the_next_is_sent(features, expected):
    Path("counts").write_text(" [ 1 3 ]\n")
    code = "import sys, tnet.cli.forward; sys.exit(tnet.cli.forward.main())"
    arguments = [sys.executable, "-c", code, "--device=cpu", "--priors", "counts", "net.h5", "ark:-", "ark:-"]
    environment = os.environ | {"PYTHONPATH": str(ROOT), "PYTHONUNBUFFERED": ""}
    with subprocess.Popen(
        arguments, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=environment
    ) as process:
        for index, (key, frames) in enumerate(features.items()):
            writer = Writer(process.stdin, binary=index != 1)
            writer.token(key)
            writer.begin().matrix(frames)
            process.stdin.flush()
            assert ThreadPoolExecutor(1).submit(process.stdout.peek).result(300)
            reader = Reader(process.stdout, "output")
            assert reader.token() == key
            scores = np.log(expected[key] / [0.25, 0.75])
            np.testing.assert_allclose(reader.begin().matrix(), scores, atol=1e-5)
    assert process.returncode == 0


@pytest.mark.posix
def test_commands_in_a_list_need_the_flag(command, refusal, expected):
    Path("list").write_text("b touch ran; tail -c +3 in.ark |\n")
    for arguments in (("scp:list", "ark:out"), ("scp,p:list", "ark:out"), ("ark:in.ark", "scp:list")):
        assert "--allow-commands" in refusal("forward", "net.h5", *arguments)
    assert not Path("ran").exists()
    assert command("forward", "net.h5", "scp:list", "ark:out", "--allow-commands")[0] == 0
    assert_same(matrices("ark:out"), {"b": expected["b"]}, atol=1e-6)


@pytest.mark.parametrize(
    ("source", "target", "message"),
    [
        ("ark:cat in.ark; exit 3 |", "ark:out", "failed with status 3"),
        ("ark,p:head -c 30 in.ark; exit 3 |", "ark:out", "failed with status 3"),
        ("ark:head -c 30 in.ark |", "ark,scp:out,new", "cut short? (at the key 'b')"),
        ("ark:in.ark", "ark:| cat > /dev/null; exit 4", "failed with status 4"),
        ("ark:in.ark", "ark:| exit 4", "failed with status 4"),
        ("scp:in.scp", "ark:in.ark", "would overwrite an input"),
        ("scp:in.scp", "ark,scp:out,in.scp", "would overwrite an input"),
        ("ark:in.ark", "ark,scp:out", "name two files"),
        ("ark:in.ark", "ark,scp:out,./out", "name two files"),
        ("ark,x:in.ark", "ark:out", "unknown flag 'x'"),
        ("ark:missing", "ark:out", "missing: No such file"),
        ("ark:in.ark:2", "ark:out", "has no key"),
        ("scp:in.ark", "ark:out", "in.ark, line 1"),
        ("in.ark", "ark:out", "as ark:in.ark"),
        ("ark:/dev/null", "ark:out", "no utterances"),
    ],
)
def test_a_mistake_changes_no_file(refusal, expected, folder, source, target, message):
    write_text(Path("out"), "precious [ 1 ]")
    before = {path: path.read_bytes() for path in folder.iterdir()}
    assert message in refusal("forward", "net.h5", source, target)
    assert before == {path: path.read_bytes() for path in folder.iterdir()}


@pytest.mark.parametrize("part", ["[0:6]", "[3:3]", "[2:1]", "[:,1:4]", "[0]", "[0,2]"])
def test_bad_ranges_are_refused_or_skipped_on_request(features, part):
    Path("list").write_text(f"bad in.ark:2{part}\ngood in.ark:2[1:5]\n")
    with pytest.raises(TnetError, match=r"list, line 1: .*range"):
        matrices("scp,p,np:list")
    assert_same(matrices("scp,p:list"), {"good": features["b"][1:]})


def test_a_name_with_a_space_is_no_key(folder):
    with pytest.raises(TnetError, match="cannot be a key"):
        write_table("ark:out", {"a b": np.ones((1, 1))})


def test_pack_alignments_and_weights(command, features):
    Path("ali.txt").write_bytes("\ufeffa 4\t5\r\n\r\nunused\r\nč/1 0 \r\nb 1 2 3".encode())
    Path("weights").write_text("a [ 1 0.5 ]\nb [ 0 1 2 ]\nč/1 [ 3 ]\n")
    assert command("pack", "scp:in.scp", "o.h5", "--labels=ark:ali.txt", "--weights=ark:weights")[0] == 0
    with h5py.File("o.h5") as file:
        assert file["labels"][:].tolist() == [1, 2, 3, 0, 4, 5]
        assert file["weights"][:].tolist() == [0, 1, 2, 3, 1, 0.5]
        np.testing.assert_array_equal(file["features"], np.concatenate(list(features.values())))


@pytest.mark.posix
def test_pack_posteriors(command, features):
    Path("post").write_text("a [ 1 1 ] [ ]\nb [ 2 0.5 3 0.25 ] [ 1 0.5 1 1 ] [4 1]\nč/1 [ ]\n")
    assert command("pack", "ark:cat in.ark |", "o.h5", "--labels", "ark:post")[0] == 0
    with h5py.File("o.h5") as file:
        assert file["target_ids"][:].tolist() == [[2, 3], [-1, 1], [4, -1], [-1, -1], [1, -1], [-1, -1]]
        assert file["target_weights"][:].tolist() == [[0.5, 0.25], [0, 1], [1, 0], [0, 0], [1, 0], [0, 0]]


def test_binary_labels_are_told_apart(folder):
    nothing = b"nothing \0B\4\1\0\0\0\4\0\0\0\0"
    for name in ("ali", "post"):
        Path(name).write_bytes(nothing + (GOLDEN / f"ark_labels/{name}.ark").read_bytes())
    assert read_labels(Table("ark:ali"))["nothing"].tolist() == [0]
    assert read_labels(Table("ark:post"))["nothing"].ids.tolist() == [[-1, -1, -1]]


@pytest.mark.parametrize(
    ("flag", "text", "message"),
    [
        ("--labels", "b 1 2", "3 frames but 2 labels"),
        ("--labels", "b 1\nb 1", "occurs twice"),
        ("--labels", "\nb 1 sil 2", "line 2: expected a whole number but found 'sil'"),
        ("--labels", "b [ 1 ]", "no posterior"),
        ("--labels", "b [ 1 -1 ] [ ] [ ]", "frame 0 has the weight -1"),
        ("--labels", "b [ 1 1 ]\na 1", "alignment among posteriors"),
        ("--weights", "b [ 1 1 ]", "3 frames but"),
        ("--weights", "b [ 1 1 1 ]", "'č/1': no weights"),
    ],
)
def test_unusable_labels_and_weights(refusal, features, flag, text, message):
    Path("table").write_text(text)
    assert message in refusal("pack", "ark:in.ark", "o.h5", flag, "ark:table")
    Path("table").write_text("b 1")
    assert "overwrite" in refusal("pack", "ark:in.ark", "table", flag, "ark:table")


@pytest.mark.skipif(not shutil.which("copy-feats"), reason="Kaldi is not on the PATH")
@pytest.mark.parametrize("flags", ["ark", "ark,t"])
@pytest.mark.parametrize("method", [2, 3, 5])
def test_live_kaldi_reads_ours_and_we_read_its_compression(folder, flags, method):
    arrays = {"x": np.random.default_rng(0).normal(size=(300, 40)).astype(np.float32), "y": np.zeros((0, 0))}
    write_table(f"{flags},scp:in.ark,in.scp", arrays)
    assert_same(matrices("ark:copy-feats scp:in.scp ark:- |"), arrays)
    write_table(f"{flags}:| copy-feats --compress --compression-method={method} ark:- ark:small", arrays)
    assert_same(matrices("ark:small"), matrices("ark:copy-feats ark:small ark:- |"), atol=1e-5)
