"""The programs that Kaldi's scripts need around its trainers."""

import re
from pathlib import Path

import numpy as np
import pytest

from tests.helpers import values
from tnet.formats.networks import read_network

SCHEDULE = "--minibatch-size=5 --num-iters=14 --momentum-step-period=12 --momentum-steps=3 --l2-penalty=0.05"
# From Kaldi 5.5.1172: the first unit's weights and the visible bias, the losses, and how often the weights
# were scaled down. No chance enters, since the hidden units are saturated and a batch has all the frames.
KALDI = {
    "bern": (
        [-0.4308546, 0.2173471, -0.0596972, -1.734976, 2.24458, -0.8544853],
        [0.271172, 0.297367, 0.203175],
        0,
    ),
    "bern --with-bug=false": (
        [0.413715, -0.8873102, 0.3073018, -1.123798, 1.52715, -0.6067784],
        [0.227508, 0.313525, 0.18788],
        0,
    ),
    "gauss --learn-rate=3.9 --with-bug=false": (
        [0.166759, -0.2491181, 0.07171669, 0.4663847, 0.1329439, 0.3992243],
        [1.26199, 2.8148, 0.471948],
        2,
    ),
}


@pytest.fixture(autouse=True)
def files(folder):
    Path("x.ark").write_text("a [ 0.1 0.9 0.4\n0.8 0.2 0.3\n0.5 0.5 1 ]\nb [ 0 0.7 0.2\n1 0.1 0.6 ]\n")
    for name, units in {"bern": "bern bern", "gauss": "gauss bern", "linear": "bern gauss"}.items():
        Path(name).write_text(f"<Rbm> 2 3 {units} [ 2 -3 1\n0.5 0.25 -1 ] [ 0.1 0 -0.1 ] [ 400 -400 ]\n")


@pytest.fixture
def run(command):
    def succeeding(line):
        status, _, log = command("compat", "--device=cpu", *line.split())
        assert status == 0, log
        return log

    return succeeding


@pytest.mark.parametrize("case", KALDI)
def test_an_rbm_learns_as_in_kaldi(run, case):
    (units, *flags), (weights, losses, scalings) = case.split(), KALDI[case]
    log = run(
        f"rbm-train-cd1-frmshuff {SCHEDULE} --loss-report-frames=20 {' '.join(flags)} {units} ark:x.ark new"
    )
    matrix, visible, _ = values(read_network(Path("new")))
    np.testing.assert_allclose([*matrix[0], *visible], weights, atol=1e-5)
    figures = re.search(r"AvgLoss: (\S+) .* frames 70]\nprogress: \[(\S+) (\S+) ]", log).groups()
    np.testing.assert_allclose(list(map(float, figures)), losses, rtol=1e-4)
    assert log.count("explosion") == scalings


def test_left_over_frames_open_the_next_pass_and_long_utterances_are_skipped(run):
    Path("front").write_text("<Splice> 6 3 [ -1 1 ] <Copy> 3 6 [ 1 2 6 ] <Sigmoid> 3 3\n")
    start = "rbm-train-cd1-frmshuff --feature-transform=front --minibatch-size=3 --num-iters=4"
    assert "frames 18]" in run(f"{start} bern ark:x.ark new")
    log = run(f"{start} --max-frames=2 bern ark:x.ark new")
    assert "frames 6]" in log and "skipped 4 files" in log
    assert [layer.kind for layer in read_network(Path("new")).layers] == ["rbm"]


@pytest.mark.parametrize(("units", "kinds"), [("gauss", ["linear", "sigmoid"]), ("linear", ["linear"])])
def test_an_rbm_becomes_ordinary_layers(run, units, kinds):
    run(f"rbm-convert-to-nnet {units} new")
    network = read_network(Path("new"))
    assert [layer.kind for layer in network.layers] == kinds
    assert [array.tolist() for array in values(network)] == [[[2, -3, 1], [0.5, 0.25, -1]], [400, -400]]


def test_statistics_and_matrices_become_networks(run):
    Path("stats").write_text("[ 4 6 2\n16 18 0 ]\n")
    log = run("cmvn-to-nnet --std-dev=3 --var-floor=0.25 --learn-rate-coef=0.5 stats new")
    assert [array.tolist() for array in values(read_network(Path("new")))] == [[-2, -3], [1.5, 6]]
    assert Path("new").read_text().count("<LearnRateCoef> 0.5") == 2 and "flooring" in log
    run("transf-to-nnet stats new")
    assert Path("new").read_text().split()[:4] == ["<Nnet>", "<LinearTransform>", "2", "3"]
    assert values(read_network(Path("new")))[0].tolist() == [[4, 6, 2], [16, 18, 0]]
    assert "run on cpu" in run("cuda-gpu-available")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("rbm-train-cd1-frmshuff bern ark:x.ark new", "do not fill one batch"),
        ("rbm-train-cd1-frmshuff --max-frames=1 bern ark:x.ark new", "do not fill one batch"),
        ("rbm-train-cd1-frmshuff bern ark:x.ark bern", "would overwrite an input"),
        ("rbm-train-cd1-frmshuff --minibatch-size=1 --learn-rate=1e38 bern ark:x.ark new", "NaN or infinity"),
        ("rbm-convert-to-nnet plain new", "exactly one <Rbm>"),
        ("cmvn-to-nnet empty new", "no CMVN statistics"),
        ("transf-to-nnet empty new", "the matrix is empty"),
    ],
)
def test_mistakes(refusal, line, message):
    Path("plain").write_text("<Sigmoid> 3 3\n<Tanh> 3 3\n")
    Path("empty").write_text("[ ]\n")
    assert message in refusal("compat", "--device=cpu", *line.split())
    assert not Path("new").exists()
