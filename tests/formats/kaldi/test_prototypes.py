"""Prototypes of all of Kaldi's versions, and sizes that are wrong."""

from pathlib import Path

import numpy as np
import pytest

from tests.helpers import values
from tnet import TnetError
from tnet.formats.networks import read_network

pytestmark = pytest.mark.usefixtures("folder")
RBM = "<Rbm> <InputDim> 4 <OutputDim> 2 <VisibleType> bern <HiddenType> bern <VisibleBiasCmvnFilename> cmvn"
WIDE = "<LstmProjected> <InputDim> 6 <OutputDim> 6 <CellDim> 4"


def drawn(*lines):
    Path("proto").write_text("\n".join(lines))
    return read_network(Path("proto"))


def test_visible_biases_are_the_logits_of_the_means():
    Path("cmvn").write_text("<AddShift> 4 4 [ -0.2 -0.5 -1 0 ]\n<Rescale> 4 4 [ 2 3 4 5 ]\n")
    weights, visible, hidden = values(drawn(RBM))
    np.testing.assert_allclose(visible, np.log([1 / 4, 1, 9999, 1 / 9999]), atol=1e-5)
    assert weights.all() and not hidden.any()
    Path("cmvn").write_text("<Rescale> 4 4 [ 2 3 4 5 ]\n")
    with pytest.raises(TnetError, match="cmvn must start with an <AddShift> of 4"):
        drawn(RBM)


@pytest.mark.parametrize(
    ("marker", "options", "reach"),
    [
        ("<LstmProjectedStreams>", "<ParamScale> 0.01 <NumStream> 4 <ClipGradient> 5", 0.01),
        ("<BLstmProjectedStreams>", "", 0.02),
        ("<LstmProjectedStreams>", "<ParamRange> 0.3", 0.3),
        ("<LstmProjected>", "", 0.1),
        ("<BlstmProjected>", "", 1.1),
    ],
)
def test_each_version_of_the_lstm_has_its_range(marker, options, reach):
    network = drawn(f"{marker} <InputDim> 9 <OutputDim> 8 <CellDim> 20 {options}")
    assert 0.95 * reach < max(np.abs(each).max() for each in values(network)) <= reach


def test_frame_pooling():
    line = "<FramePoolingComponent> <InputDim> 5 <OutputDim> 2 <FeatureDim> 1 "
    line += "<CentralOffset> [ -1 0 ] <PoolSize> [ -2 1 ]"
    assert values(drawn(line))[0].tolist() == [[0.5, 0.5, 0, 0, 0], [0, 0, 1, 0, 0]]
    assert values(drawn(line + " <PoolWeight> [ 1 2 3 ]"))[0].tolist() == [[1, 2, 0, 0, 0], [0, 0, 3, 0, 0]]


@pytest.mark.parametrize("option", ["<NestedNnetProto>", "<NestedNnetConfig>"])
def test_sentence_averaging(option):
    Path("inner").write_text("<AffineTransform> <InputDim> 3 <OutputDim> 2")
    network = drawn(f"<SentenceAveragingComponent> <InputDim> 3 <OutputDim> 5 {option} inner")
    assert network.output_width == 5 and values(network)[0].all()


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ([WIDE, "<Sigmoid> <InputDim> 7 <OutputDim> 7"], "line 2.*make the widths meet"),
        ([WIDE, "<Sigmoid> <InputDim> 6 <OutputDim> 7"], "line 2.*correct its header"),
        (
            ["<ParallelComponent> <InputDim> 7 <OutputDim> 6 <NestedNnetProto> inner </NestedNnetProto>"],
            "header",
        ),
        ([WIDE, "<Sigmoid> <Typo>"], "line 2.*has no option"),
    ],
)
def test_sizes_are_checked_before_anything_is_drawn(monkeypatch, lines, message):
    Path("inner").write_text(WIDE)
    monkeypatch.setattr(np.random, "default_rng", lambda *_: pytest.fail("weights were drawn"))
    with pytest.raises(TnetError, match=message):
        drawn(*lines)
