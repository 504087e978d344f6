"""nnet3 models against what Kaldi computes with them, and the files that are refused."""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import yaml

import tnet
from tests.damage import count_refusals
from tests.devices import open_ops
from tests.helpers import ROOT, forward
from tnet.base.errors import TnetError
from tnet.formats.kaldi.primitives import Reader
from tnet.formats.kaldi.tables import Table
from tnet.formats.networks import read_network

GOLDEN = ROOT / "tests/golden/nnet3"
CASES = {path.parent.name: yaml.safe_load(path.read_text()) for path in sorted(GOLDEN.glob("*/case.yaml"))}
RUNS = [(name, run) for name, case in CASES.items() for run in case["runs"]]
TEXT = GOLDEN / "tdnnf/final.mdl.txt"


def table(path, read=Reader.rows):
    return dict(Table(f"ark:{path}").items(read))


def assert_kaldis(found, name, run):
    np.testing.assert_allclose(
        np.vstack(found), np.load(GOLDEN / name / "output.npz")[run], atol=1e-4, rtol=1e-4
    )


def model_of(name):
    return GOLDEN / name / CASES[name]["files"][0]


def flags_of(name, run):
    return [
        f"--{key}={value}" for key, value in CASES[name]["runs"][run].items() if key in ("layer", "subsample")
    ]


def takes_ivectors(name, run):
    return "ivector" in CASES[name] and run != "zeros"


@pytest.mark.parametrize(("name", "run"), RUNS)
def test_forward_gives_what_kaldi_does(folder, command, refusal, name, run):
    flags = flags_of(name, run) + ["--priors=model"] * (run == "priors")
    flags += [f"--ivectors=ark:{GOLDEN / name}/ivectors.ark"] * takes_ivectors(name, run)
    arguments = "forward", model_of(name), f"ark:{GOLDEN / name}/input.ark", "ark:out", *flags
    if run == "zeros":
        assert "--ivectors zeros" in refusal(*arguments)
        arguments += ("--ivectors=zeros",)
    assert command(*arguments)[0] == 0
    assert_kaldis([*table("out").values()], name, run)


@pytest.mark.parametrize(("name", "run"), [("tdnnf", "zeros"), ("xvector", "output")])
def test_every_device_gives_it(ops, name, run):
    network = read_network(model_of(name)).subsampled(CASES[name]["runs"][run].get("subsample", 1))
    features = [*table(GOLDEN / name / "input.ark").values()]
    assert_kaldis(forward(ops, network, np.vstack(features), CASES[name]["lengths"]), name, run)


@pytest.mark.parametrize("name", [name for name, case in CASES.items() if len(case["files"]) > 1])
def test_text_and_binary_hold_the_same(name):
    first, second = (read_network(GOLDEN / name / each) for each in CASES[name]["files"])
    assert first.names == second.names
    for own, other in zip(first.parameters(), second.parameters(), strict=True):
        np.testing.assert_allclose(own.value, other.value, rtol=1e-4, atol=1e-6)


@pytest.mark.parametrize(("old", "new"), [("\n", "\r\n"), ("\n", "\n\n"), ("\n\n", "\n")])
def test_line_ends_and_blank_lines_do_not_matter(folder, old, new):
    Path("final.mdl").write_bytes(TEXT.read_text().replace(old, new).encode("utf-8-sig"))
    found, wanted = read_network(Path("final.mdl")), read_network(TEXT)
    assert (found.names, found.checksum()) == (wanted.names, wanted.checksum())


@pytest.mark.parametrize(
    ("name", "run"), [each for each in RUNS if each[1] in ("third", "zeros", "embedding", "normalized")]
)
def test_onnx_gives_it_by_way_of_hdf5(folder, command, name, run):
    assert command("convert", model_of(name), "model.h5")[0] == 0
    assert command("convert", "model.h5", "model.onnx", *flags_of(name, run))[0] == 0
    session, features = onnxruntime.InferenceSession("model.onnx"), table(GOLDEN / name / "input.ark")
    assert [each.name for each in session.get_inputs()] == [
        "features",
        *["ivector"] * ("ivector" in CASES[name]),
    ]
    vectors = table(GOLDEN / name / "ivectors.ark", Reader.vector) if takes_ivectors(name, run) else {}
    feeds = [
        {"features": rows} | ({"ivector": vectors[key]} if vectors else {}) for key, rows in features.items()
    ]
    assert_kaldis([session.run(None, feed)[0] for feed in feeds], name, run)


@pytest.mark.parametrize("copies", [3, 12, 40])
def test_utterances_that_share_steps_of_several_lengths(copies):
    network, case = read_network(model_of("tdnnf")).subsampled(3), CASES["tdnnf"]
    features = np.vstack([*table(GOLDEN / "tdnnf/input.ark").values()] * copies)
    for found in np.split(forward(open_ops("cpu"), network, features, case["lengths"] * copies), copies):
        assert_kaldis([found], "tdnnf", "zeros")


def test_a_stream_gives_it():
    stream, features = (
        tnet.load(model_of("deltas"), device="cpu").stream(),
        table(GOLDEN / "deltas/input.ark"),
    )
    found = [
        [*map(stream.forward, np.split(rows, [1, 3, 20])), stream.finish()] for rows in features.values()
    ]
    assert_kaldis([piece for pieces in found for piece in pieces], "deltas", "zeros")


def test_layers_keep_the_names_of_nodes_and_a_bypass_is_a_residual(folder, command):
    facts = json.loads(command("info", TEXT, "--json")[1])
    kinds = {each["name"]: each["type"] for each in facts["layers"]}
    assert [kinds[f"tdnnf{number}.noop"] for number in range(2, 7)] == ["residual"] * 5
    assert facts["output_nodes"] == ["output", "output-xent"] and "tdnnf5.linear" in facts["nodes"]
    command("convert", TEXT, "model.h5")
    assert "takes i-vectors" in command("forward", "model.h5", f"ark:{GOLDEN}/tdnnf/input.ark", "ark:out")[2]
    ivectors = f"--ivectors=ark:{GOLDEN}/tdnnf/ivectors.ark"
    command(
        "forward", "model.h5", f"ark:{GOLDEN}/tdnnf/input.ark", "ark:out", ivectors, "--layer=tdnnf5.linear"
    )
    assert_kaldis([*table("out").values()], "tdnnf", "inner")


def test_ivectors_pass_a_transform(folder, command):
    Path("nothing").write_text("<Nnet> <Splice> 4 4 [ 0 ] </Nnet>")
    flags = [f"--ivectors=ark:{GOLDEN}/tdnnf/ivectors.ark", "--transform=nothing"]
    command("forward", TEXT, f"ark:{GOLDEN}/tdnnf/input.ark", "ark:out", *flags)
    assert_kaldis([*table("out").values()], "tdnnf", "output")


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("tdnnf", "u2 [ 1 2 3 ]", "no i-vector for the utterance 'u1'"),
        ("tdnnf", "u1 [ 1 2 3\n 4 5 6 ]", "'u1' has 6 values but the network takes an i-vector of 3"),
        ("xvector", "u1 [ 1 ]", "takes no i-vectors"),
    ],
)
def test_wrong_ivectors(folder, refusal, name, text, message):
    Path("vectors").write_text(text)
    assert message in refusal(
        "forward", model_of(name), f"ark:{GOLDEN / name}/input.ark", "out.npz", "--ivectors=ark:vectors"
    )
    assert not Path("out.npz").exists()


BYPASS = "Sum(Scale(0.66, tdnnf2.noop), tdnnf3.dropout)"
NOOP = r"node 'tdnnf3.noop' \(component 'tdnnf3.noop', a NoOpComponent\): "


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (
            "RectifiedLinear",
            "RestrictedAttention",
            "'tdnn1.relu' .component 'tdnn1.relu', a RestrictedAttentionComponent",
        ),
        (BYPASS, "Sum(tdnnf3.dropout, IfDefined(Offset(tdnnf3.noop, -3)))", NOOP + ".*no recurrent"),
        (BYPASS, "Failover(tdnnf2.noop, tdnnf3.dropout)", NOOP + ".*'Failover'"),
        (BYPASS, "Round(tdnnf3.dropout, 3)", NOOP + ".*Round only of an i-vector"),
        (BYPASS, "ReplaceIndex(tdnnf3.dropout, t, 0)", NOOP + ".*ReplaceIndex only of an i-vector"),
        (BYPASS, "Sum(lda, tdnnf3.dropout)", NOOP + "it adds 15 values to 10"),
        (BYPASS, "lda", NOOP + "it takes 10 values but is given 15"),
        (BYPASS, "nowhere", NOOP + "it reads 'nowhere', which is no node"),
        (BYPASS, "Offset(" * 999 + "lda" + ", 1)" * 999, NOOP + ".*no descriptor"),
        ("ivector", "speaker", "node 'speaker': .*no input but the features"),
        ("<ComponentName> lda ", "<ComponentName> other ", "node 'lda': its component 'lda' is missing"),
        ("<Epsilon> 0.001", "", "'tdnn1.batchnorm'.*<Epsilon> is missing"),
    ],
    ids=lambda value: value[:20],
)
def test_what_is_not_read_is_named(folder, old, new, message):
    Path("net").write_text(TEXT.read_text().replace(old, new))
    with pytest.raises(TnetError, match=f"^net: .*{message}"):
        read_network(Path("net"))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("<LeftContext> 0", "<LeftContext> 99", "StatisticsPoolingComponent.*no moving window"),
        (
            "input=tdnn6.batchnorm",
            "input=Sum(tdnn3.batchnorm, tdnn6.batchnorm)",
            "'tdnn7.affine'.*joins frames",
        ),
    ],
)
def test_statistics_must_be_of_the_whole_utterance(folder, old, new, message):
    Path("net").write_text((GOLDEN / "xvector/final.raw.txt").read_text().replace(old, new))
    with pytest.raises(TnetError, match=message):
        read_network(Path("net"))


def test_files_of_older_versions_and_from_editors(folder):
    text = TEXT.read_text()
    for old, new in {
        r"<BackpropScale> 1 ": "<ValueAvg> [ ] <DerivAvg> [ ] <Count> 0 <NumDimsSelfRepaired> 0 ",
        r"<AlphaInOut> (\S+) \S+": r"<Alpha> \1",
        r"</(NaturalGradientAffineComponent)>": r"<MaxChangePerSample> 0 <IsGradient> F <UpdateCount> 0 <\1>",
        r"<Continuous>": "<TestMode> <Continuous>",
        r"(?s)<LogSoftmaxComponent>.*</LogSoftmaxComponent>": "<UnusedComponent> ? </UnusedComponent>",
        r"\n": "\r\n",
    }.items():
        text, count = re.subn(old, new, text)
        assert count
    Path("net").write_bytes(text.encode("utf-8-sig"))
    assert read_network(Path("net")).checksum() == read_network(TEXT).checksum()


@pytest.mark.parametrize("source", ["deltas/final.mdl", "skips/final.mdl.txt", "xvector/final.raw"])
def test_damaged_and_cut_files(tmp_path, source):
    path = Path(shutil.copy(GOLDEN / source, tmp_path))
    intact = path.read_bytes()
    assert count_refusals(path, lambda: read_network(path), rounds=12) >= 3
    for end in (b"<Topology>", b"<Nnet3>", b"name=inp", b"\n\n", b"<BiasParams> ", b"</Nnet3", b"<Priors> "):
        if end in intact:
            path.write_bytes(intact[: intact.index(end) + len(end)])
            with pytest.raises(TnetError, match=f"{path.name}.*(cut short|damaged)"):
                read_network(path)
