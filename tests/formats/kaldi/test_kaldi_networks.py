"""Kaldi's networks: what Kaldi computed, round trips, refusals, and Kaldi itself where it is installed."""

import io
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

from tests.components.cases import CASES, LENGTHS, build, inputs
from tests.damage import count_refusals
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
from tests.helpers import (
    forward,
    layer,
    make_network,
    one_pass,
    reference_forward,
    toy_archive,
    train,
    utterances,
    values,
)
from tnet.backends.cpu.ops import CpuOps
from tnet.base.errors import TnetError
from tnet.engine.optimizers.base import Rule
from tnet.formats.kaldi.labels import read_labels
from tnet.formats.kaldi.network import draw_from
from tnet.formats.kaldi.primitives import Reader
from tnet.formats.kaldi.tables import Table
from tnet.formats.networks import read_network, write_network


@on_back_ends(cases("fwd_*", "nnet3_[acm]*", "proto_*"), "fwd_multibasis", "fwd_sentence_averaging")
def test_outputs_are_kaldis(ops, name):
    case, features = case_of(name), matrices(GOLDEN / name / "input.ark")
    expected = np.load(GOLDEN / name / "output.npz")
    for key in set(case["network"]) - {"config", "prototype"}:
        network = read_network(GOLDEN / name / case["network"][key])
        got = forward(ops, network, np.vstack(list(features.values())), list(map(len, features.values())))
        assert_close(got, np.vstack([expected[key] for key in features]), case)


@pytest.mark.parametrize("name", cases("fwd_*", "train_*", "proto_*"))
def test_a_file_comes_back_byte_for_byte(tmp_path, name):
    path = GOLDEN / name / "nnet.bin"
    for form in ("hdf5", "kaldi-text", "kaldi"):
        write_network(read_network(path), path := tmp_path / form, form)
    assert path.read_bytes() == (GOLDEN / name / "nnet.bin").read_bytes()


def test_removed_components_keep_their_markers(tmp_path):
    source = GOLDEN / "nnet3_as_removed_2d/nnet1_2d.txt"
    for order in "01":
        text = (
            source.read_text()
            .replace("<ConnectFmap> 1", "<ConnectFmap> 0")
            .replace("<ConnectFmap> 0", f"<ConnectFmap> {order}")
        )
        (tmp_path / "old").write_text(text)
        write_network(read_network(tmp_path / "old"), tmp_path / "new", "kaldi-text")
        for got, word in zip((tmp_path / "new").read_text().split(), text.split(), strict=True):
            assert got == word or np.float32(got) == np.float32(word)


@on_back_ends(cases("nnet3_train*"))
def test_nnet3_training(ops, name):
    folder, case = GOLDEN / name, case_of(name)
    network, features = read_network(folder / "nnet.bin"), matrices(folder / "input.ark")
    labels, loss = read_labels(Table(f"ark:{folder}/ali.txt")), 0
    for each in network.layers:
        each.learning_rate_factor = each.origin.get("<LearningRate>", 0)
    for (key,) in case["batches"]:
        data = utterances([len(labels[key])], features=features[key], labels=labels[key])
        loss += len(labels[key]) * one_pass(ops, network, data, (1, len(labels[key])), Rule(1), 1.0).loss
    expected = case["expected"]["train"]
    assert loss / expected["frames_processed"] == pytest.approx(
        expected["avg_loss"], rel=case["tolerance"]["loss_rtol"]
    )
    assert_same_weights(network, read_network(folder / "trained.bin"), case)


def test_a_prototype_gives_kaldis_structure_and_ranges():
    drawn, kaldis = (read_network(GOLDEN / "proto_init" / name) for name in ("nnet.proto", "nnet.bin"))
    assert [each.origin for each in drawn.layers] == [each.origin for each in kaldis.layers]
    assert (drawn.layers[0].times, drawn.layers[5].columns) == (
        kaldis.layers[0].times,
        kaldis.layers[5].columns,
    )
    text = (GOLDEN / "proto_init/nnet.proto").read_bytes()
    draws = [values(draw_from(Reader(io.BytesIO(text), "text"), seed)) for seed in range(50)]
    for own, other in zip(zip(*draws, strict=True), values(kaldis), strict=True):
        # Kaldi's draw is one more of ours: each figure lies within four deviations of their mean.
        for figure in (np.mean, np.std):
            spread = np.array([figure(each) for each in own], np.float64)
            assert abs(figure(other) - spread.mean()) <= 4 * spread.std()


INEXPRESSIBLE = {"summed embedding", "averaged embedding", "log", "recurrent", "log softmax", "mixture"}
INEXPRESSIBLE |= {"swish and gelu", "glu", "layer norm", "residual", "lowest residual"}
INEXPRESSIBLE |= {"attention", "depthwise conv", "encoder blocks"}


@pytest.mark.parametrize("name", CASES)
def test_an_exported_layer_means_the_same_or_is_refused(tmp_path, name):
    network, path = build(name), tmp_path / "net"
    if name in INEXPRESSIBLE:
        with pytest.raises(TnetError, match=r"layer '\w+1': Kaldi's nnet1 has no component"):
            write_network(network, path, "kaldi")
        return
    for form in ("kaldi", "kaldi-text"):
        write_network(network, path, form)
        got, expected = (
            reference_forward(each, inputs(name), LENGTHS) for each in (read_network(path), network)
        )
        np.testing.assert_allclose(got, expected, rtol=1e-4, atol=1e-6)


def kaldi_outputs(program, path, features):
    text = "u [\n" + "\n".join(" ".join(map(str, row)) for row in features) + " ]\n"
    subprocess.run([program, path, "ark:-", f"ark:{path}.ark"], input=text.encode(), check=True)
    return matrices(f"{path}.ark")["u"]


@needs_kaldi
@pytest.mark.parametrize("name", sorted(set(CASES) - INEXPRESSIBLE))
def test_kaldi_runs_an_exported_layer(tmp_path, name):
    network, features = build(name), inputs(name)
    write_network(network, tmp_path / "net", "kaldi-text" if len(name) % 2 else "kaldi")
    expected = reference_forward(network, features, [len(features)])
    np.testing.assert_allclose(kaldi_outputs("nnet-forward", tmp_path / "net", features), expected, atol=1e-4)


@needs_kaldi
def test_a_tdnn_repeats_only_its_input_frames(folder):
    Path("config").write_text("""input-node name=input dim=3
component name=a type=AffineComponent input-dim=6 output-dim=4
component name=b type=SoftmaxComponent dim=4
component name=c type=AffineComponent input-dim=8 output-dim=2
component name=d type=TanhComponent dim=2
component-node name=a component=a input=Append(Offset(input, -1), Offset(input, 2))
component-node name=b component=b input=a
component-node name=c component=c input=Offset(Append(b, Offset(b, -3)), 1)
component-node name=d component=d input=c
output-node name=output input=Append(Offset(d, 2), d)
""")
    subprocess.run(["nnet3-init", "config", "net"], check=True)
    features = inputs("linear")
    got = forward(CpuOps(), read_network(Path("net")), features)
    np.testing.assert_allclose(got, kaldi_outputs("nnet3-compute", "net", features), atol=1e-5)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("version https://git-lfs.github.com/spec/v1\noid sha256:0\n", "Git LFS pointer"),
        ("<Nnet> <NumComponents> 1 <Components>", "nnet2"),
        ("\0B<TransitionModel> </TransitionModel> <Nnet> <NumComponents> ", "nnet2"),
        ("<TransitionModel>\n</TransitionModel>\n<DIMENSION> 39", "GMM"),
        ("<TransitionModel>\n</TransitionModel>\n<Nnet3>\n", "cut short"),
        ("<DiagGMM> <GCONSTS> [ 1 ]", "GMM"),
        ("<Nnet>\n<Sigmoid> 2 2\n<!EndOfComponent>\n", "cut short"),
        ("<Nnet>\n<Sigmod> 2 2\n", "line 2: .*did you mean '<Sigmoid>'"),
        ("<Nnet> <Tanh> 2 2\n<Tanh> 3 3 </Nnet>", "line 2: <Tanh>: it takes 3"),
        ("<Nnet> <Tanh> 2 2 </Nnet> <Nnet>", "after the end"),
        ("<LinearTransform> 9999999 9999999 [ 1 ]", "holds 1 x 1 numbers"),
        ("<MaxPoolingComponent> 2 5 <PoolSize> 2 <PoolStep> 2 <PoolStride> 1", "2 does not divide 3"),
        ("<MaxPoolingComponent> 2 5 <PoolSize> 2", "<PoolStep> is missing"),
        ("<SentenceAveragingComponent> 2 1 " * 99, "nested"),
        (
            "\n<AffineTransform> <InputDim> 2 <OutputDim> 2 <BiasMeen> 0",
            "line 2: .*did you mean '<BiasMean>'",
        ),
        ("<AffineTransform> <InputDim> 9999999 <OutputDim> 9999999", "correct its sizes"),
        (
            "<ParallelComponent> <InputDim> 1 <OutputDim> 1 <NestedNnetProto> net </NestedNnetProto>",
            "name itself",
        ),
    ],
)
def test_refusals(folder, text, message):
    Path("net").write_text(text)
    with pytest.raises(TnetError, match=f"^net.*{message}"):
        read_network(Path("net"))


@pytest.mark.parametrize(
    "source", ["fwd_parallel/nnet.txt", "nnet3_cnn_chain/nnet.txt", "proto_init/nnet.proto"]
)
def test_files_as_editors_save_them(tmp_path, source):
    text = (GOLDEN / source).read_bytes().replace(b"\n", b"\r\n").replace(b"> ", b">\t")
    (tmp_path / "net").write_bytes(b"\xef\xbb\xbf\r\n" + text.rstrip())
    exact = {"tolerance": {"rtol": 0, "atol": 0}}
    assert_same_weights(read_network(tmp_path / "net"), read_network(GOLDEN / source), exact)


@pytest.mark.parametrize("suffix", ["txt", "bin"])
@pytest.mark.parametrize(
    "name", ["proto_init", "nnet3_cnn_chain", "fwd_multibasis", "fwd_frame_pooling", "fwd_sentence_averaging"]
)
def test_damage(tmp_path, name, suffix):
    path = Path(shutil.copy(GOLDEN / name / f"nnet.{suffix}", tmp_path))
    assert count_refusals(path, lambda: read_network(path), rounds=60) >= 15


def test_a_linear_transform_that_learnt_a_bias_becomes_affine(tmp_path):
    network = make_network(2, [layer("linear", units=2)])
    network.layers[0].origin = {"marker": "<LinearTransform>"}
    write_network(network, tmp_path / "net", "kaldi")
    assert (
        read_network(tmp_path / "net").layers[0].bias.value.tolist() == network.layers[0].bias.value.tolist()
    )


def test_a_recipe_exports_to_kaldi(folder):
    toy_archive("data.h5")
    Path("recipe.yaml").write_text(
        "data: {train: data.h5, valid: 0}\nnetwork: [normalize, parametric_relu, linear, log_softmax]\n"
        "schedule: {type: constant, epochs: 1}\nexport: [kaldi]\n"
    )
    with pytest.raises(TnetError, match="no component for log_softmax"):
        train(CpuOps(), "recipe.yaml", folder / "run")
    Path("recipe.yaml").write_text(Path("recipe.yaml").read_text().replace("log_softmax", "softmax"))
    network, _ = train(CpuOps(), "recipe.yaml", folder / "run")
    exported = read_network(folder / "run/final.kaldi")
    np.testing.assert_equal(values(exported), values(network))
