"""Kaldi's programs under tnet-compat, against what Kaldi's own gave."""

import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

from tests.formats.kaldi.cases import (
    GOLDEN,
    assert_close,
    assert_same_weights,
    case_of,
    cases,
    matrices,
    needs_kaldi,
    on_back_ends,
)
from tnet.formats.networks import read_network

# Kaldi's gradients are wrong in these; test_components.py checks tnet's numerically.
WRONG_IN_KALDI = ("train_blstm", "train_blstm_perutt", "train_small_components")
FIGURES = {
    "avg_loss": r"AvgLoss: (\S+)",
    "avg_xent": r"AvgXent: (\S+),",
    "avg_target_entropy": r"AvgTargetEnt: (\S+)]",
    "frame_accuracy_percent": r">> (\S+)% <<",
    "rms": r"RMS (\S+),",
    "frames_processed": r"; (\d+) frames]",
}
DATA = ("ark:input.ark", "ark:targets.ark")


@pytest.fixture
def kaldi(command):
    """Runs a program that must succeed, and gives its output and its log."""

    def run(*words):
        status, *texts = command("compat", "--device=cpu", *words)
        assert status == 0, texts[1]
        return texts

    return run


@pytest.fixture
def enter(folder):
    def copy(name):
        shutil.copytree(GOLDEN / name, folder, dirs_exist_ok=True)
        case = case_of(name)
        return case, [f"--{flag}={str(value).lower()}" for flag, value in case["options"].items()]

    return copy


def figure(log, name="avg_loss"):
    return float(re.findall(FIGURES[name], log)[-1])


def assert_figures(log, expected, case):
    for name, value in expected.items():
        assert figure(log, name) == pytest.approx(value, rel=case["tolerance"]["loss_rtol"]), name


@pytest.mark.parametrize("name", cases("flag_*", "fwd_*", "proto_*"))
def test_forward(kaldi, enter, name):
    case, flags = enter(name)
    kaldi("nnet-forward", *flags, "nnet.bin", "ark:input.ark", "ark:got.ark")
    got, expected = matrices("got.ark"), np.load("output.npz")
    assert list(got) == list(expected)
    for key, values in got.items():
        assert_close(values, expected[key], case)


@on_back_ends(cases("train_*"), "train_dnn", "train_dnn_l1", "train_multitask", "train_recurrent")
def test_training(kaldi, enter, monkeypatch, ops, name):
    monkeypatch.setattr("tnet.compat.kaldi.program.open_device", lambda *_: ops)
    case, flags = enter(name)
    _, log = kaldi(case["tool"], *flags, *DATA, "nnet.bin", "got.bin")
    if name in WRONG_IN_KALDI:
        before, after = (
            figure(kaldi(case["tool"], *flags, "--cross-validate", *DATA, each)[1])
            for each in ("nnet.bin", "got.bin")
        )
        assert after < before
    else:
        assert_figures(log, case["expected"]["train"], case)
        assert_same_weights(read_network(Path("got.bin")), read_network(Path("trained.bin")), case)
    if expected := case["expected"].get("cross_validation_of_trained"):
        assert_figures(
            kaldi(case["tool"], *flags, "--cross-validate", *DATA, "trained.bin")[1], expected, case
        )


@needs_kaldi
@pytest.mark.parametrize(
    "tool", ["frmshuff --minibatch-size=8 --max-frames=99", "perutt", "multistream --num-streams=2"]
)
@pytest.mark.parametrize("front", ["", "<Tanh> 6 6"], ids=["gathered", "applied first"])
def test_small_components_learn_as_in_kaldi(kaldi, enter, tool, front):
    case, _ = enter("train_dnn")
    Path("front").write_text(f"{front} <Splice> 12 6 [ -1 2 ]\n")
    Path("left").write_text("<LinearTransform> <InputDim> 3 <OutputDim> 4 <LearnRateCoef> 0.3\n")
    Path("right").write_text("<AffineTransform> <InputDim> 4 <OutputDim> 3 <MaxNorm> 0.1\n")
    Path("proto").write_text("""<AddShift> <InputDim> 12 <OutputDim> 12 <LearnRateCoef> 0.5
<Rescale> <InputDim> 12 <OutputDim> 12 <InitParam> 1
<AffineTransform> <InputDim> 12 <OutputDim> 7 <BiasMean> 0
<ParametricRelu> <InputDim> 7 <OutputDim> 7 <Beta> 0.2 <AlphaLearnRateCoef> 1 <BetaLearnRateCoef> 2
<ParallelComponent> <InputDim> 7 <OutputDim> 7 <NestedNnetProto> left right </NestedNnetProto>
<HiddenSoftmax> <InputDim> 7 <OutputDim> 7
<AffineTransform> <InputDim> 7 <OutputDim> 5 <ParamStddev> 1
<Softmax> <InputDim> 5 <OutputDim> 5
""")
    kaldi("nnet-initialize", "proto", "start")
    flags = "--randomize=false --momentum=0.5 --l2-penalty=0.01 --learn-rate=0.05 --feature-transform=front"
    words = [*f"nnet-train-{tool} {flags}".split(), *DATA, "start"]
    theirs = subprocess.run([*words, "theirs"], check=True, capture_output=True, text=True).stderr
    assert_figures(kaldi(*words, "ours")[1], {"avg_loss": figure(theirs)}, case)
    assert_same_weights(read_network(Path("ours")), read_network(Path("theirs")), case)


@pytest.mark.parametrize("name", ["train_dnn", "train_mse", "train_multitask"])
def test_the_scheduler_finds_the_loss_in_the_fourth_word(kaldi, enter, name):
    case, flags = enter(name)
    _, log = kaldi(case["tool"], *flags, "--cross-validate=true", *DATA, "trained.bin")
    line = [line for line in log.splitlines() if "AvgLoss:" in line][-1]
    assert float(line.split()[3]) == pytest.approx(
        case["expected"]["cross_validation_of_trained"]["avg_loss"], rel=1e-4
    )


@pytest.mark.parametrize("name", ["fwd_multibasis", "fwd_sentence_averaging", "fwd_parallel"])
def test_nested_networks_learn(kaldi, enter, name):
    enter(name)
    Path("targets.ark").write_text(
        "".join(f"{key} {'1 ' * len(each)}\n" for key, each in matrices("input.ark").items())
    )
    tool = ("nnet-train-perutt", "--objective-function=mse", "--learn-rate=1e-5")
    kaldi(*tool, *DATA, "nnet.bin", "got")
    before, after = (figure(kaldi(*tool, "--cross-validate", *DATA, each)[1]) for each in ("nnet.bin", "got"))
    assert after < before


def test_the_seed_decides_the_shuffle(kaldi, enter):
    enter("train_dnn")
    for target, seed in (("a", 1), ("b", 1), ("c", 2)):
        kaldi(
            "nnet-train-frmshuff",
            "--minibatch-size=8",
            f"--randomizer-seed={seed}",
            *DATA,
            "nnet.bin",
            target,
        )
    assert Path("a").read_bytes() == Path("b").read_bytes() != Path("c").read_bytes()


def test_each_epoch_has_its_own_shuffle(kaldi, folder):
    """A batch takes all frames but one, so the loss tells which one the shuffle put last."""
    Path("x.ark").write_text("u [\n" + "\n".join(str(frame / 10) for frame in range(50)) + " ]\n")
    Path("y.ark").write_text("u" + " 0" * 50 + "\n")
    losses = set()
    for bias in range(4):  # the softmax makes these networks equal
        Path("net").write_text(f"<AffineTransform> 2 1 [ 0\n1 ] [ {bias} {bias} ] <Softmax> 2 2\n")
        log = kaldi("nnet-train-frmshuff", "--minibatch-size=49", "ark:x.ark", "ark:y.ark", "net", "new")[1]
        losses.add(round(figure(log), 3))
    assert len(losses) > 2


@pytest.mark.posix
def test_utterances_without_fitting_targets_are_skipped(kaldi, enter):
    enter("train_dnn")
    (first, one), (second, two), (third, three), *_ = matrices("input.ark").items()
    Path("ali").write_text(
        f"{first} {'1 ' * len(one)}\n{second} {'2 ' * (len(two) + 4)}\n{third} {'0 ' * (len(three) + 5)}\n"
    )
    _, log = kaldi("nnet-train-perutt", "--cross-validate", DATA[0], "ark:cat ali |", "nnet.bin")
    assert "Done 2 files, 1 with no tgt_mats, 1 with other errors." in log
    assert figure(log, "frames_processed") == len(one) + len(two)


@pytest.mark.posix
def test_editing_networks(kaldi, enter):
    enter("fwd_activations")
    Path("config").write_text("--binary=false # text\r\n\r\n--remove_last_components=1\r\n")
    kaldi("nnet-copy", "--config=config", "--remove-last-components=2", "nnet.bin", "| cat > lower")
    count = len(read_network(Path("lower")).layers)
    kaldi("nnet-copy", f"--remove-first-components={count}", "nnet.txt", "upper")
    kaldi("nnet-concat", "cat lower |", "upper", "joined")
    assert Path("lower").read_text().startswith("<Nnet>")
    assert Path("joined").read_bytes() == Path("nnet.bin").read_bytes()
    kaldi("nnet-copy", "--dropout-rate=0.125", "nnet.bin", "thinned")
    assert "<DropoutRate> 0.125" in kaldi("nnet-info", "thinned")[0]


def test_taking_a_nested_network(kaldi, enter):
    enter("fwd_saturation")
    kaldi("nnet-copy", "--from-parallel-component=1:2", "nnet.bin", "part")
    kinds = [each.kind for each in read_network(Path("nnet.bin")).layers[0].chains[1]]
    assert [each.kind for each in read_network(Path("part")).layers] == kinds


def test_info(kaldi):
    text, _ = kaldi("nnet-info", GOLDEN / "train_dnn/nnet.bin")
    assert text.startswith(
        "num-components 7\ninput-dim 6\noutput-dim 5\nnumber-of-parameters 0.000174 millions\n"
    )
    assert "component 3 : <LinearTransform>, input-dim 9, output-dim 4, \n" in text
    assert "( min -1.299, max 0.877, mean -0.18637, stddev 0.425658," in text


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("nnet-copy --bianry=false nnet.bin out", "does not support --bianry; did you mean 'binary'"),
        ("nnet-copy --binary=maybe nnet.bin out", "--binary: "),
        ("nnet-copy nnet.bin", "<model-in> <model-out>"),
        ("nnet-copy nnet.bin nnet.bin", "overwrite an input"),
        ("nnet-copy --remove-last-layers=3 nnet.bin out", "remove fewer"),
        ("nnet-copy --from-parallel-component=1 nnet.bin out", "names no nested network"),
        ("nnet-concat nnet.bin narrow out", "make the widths meet"),
        ("nnet-train-frmshuff {} nnet.bin out", "use nnet-train-perutt"),
        ("nnet-train-perutt {} nnet.bin", "give <model-out>"),
        ("nnet-train-perutt --objective-function=multitask,xent,1,1 {} nnet.bin out", "covers 1 outputs"),
        ("nnet-train-perutt --max-frames=1 {} nnet.bin out", "no utterance"),
        ("nnet-train-multistream --num-streams=99 {} nnet.bin out", "do not fill one batch"),
    ],
)
def test_mistakes(refusal, enter, words, message):
    enter("train_lstm")
    Path("narrow").write_text("<Nnet> <Tanh> 1 1 </Nnet>")
    assert message in refusal("compat", "--device=cpu", *words.format(" ".join(DATA)).split())
    assert not Path("out").exists()
