"""A user's mistake ends before training, in one message that names file, place and remedy."""

import codecs
import ctypes
import re
import sys
from pathlib import Path
from types import SimpleNamespace

import h5py
import numpy as np
import pytest

from tests.helpers import layer, make_network, toy_archive
from tnet.formats.networks import write_network
from tnet.training.recipe.settings import load_recipe

RECIPE = """\
data:
  train: train.h5
  valid: 0.2
network:
  - {type: linear, units: 6}
  - sigmoid
  - {type: linear, units: 3}
  - softmax
sgd:
  momentum: 0.5
  weight_decay: 1e-6
"""


@pytest.fixture(autouse=True)
def files(folder):
    toy_archive("train.h5")
    write_network(make_network(5, [layer("linear", units=6)]), Path("front.nnet"))
    Path("cut.nnet").write_text("<biasedlinearity> 6 4\nm 6 4\n1 2 3 4\n1 2")
    Path("r.yaml").write_text(RECIPE)


def assert_refused(refusal, pattern, *overrides):
    for flags in (["--check"], ["--output", "run"]):
        message = refusal("train", "r.yaml", *overrides, *flags)
        assert re.search(pattern, message) and message.count("\n") == 1, message
    assert not Path("run").exists()


@pytest.mark.parametrize(
    ("old", "new", "pattern"),
    [
        ("momentum", "momentun", r"r.yaml, line 10 \(sgd.momentun\): unknown key .* did you mean 'momentum'"),
        ("network", "netwrok", r"r.yaml, line 4 .* did you mean 'network'"),
        ("units: 6", "unit: 6", r"r.yaml, line 5 \(network.0.unit\): .* did you mean 'units'"),
        ("units: 6", "units: 6, init: {scal: 1}", r"line 5 \(network.0.init.scal\): .* did you mean 'scale'"),
        ("sigmoid", "sigmod", r"r.yaml, line 6 .* did you mean 'sigmoid'"),
        ("0.5", "1", r"line 10 \(sgd.momentum\): the value should be less than 1, but is 1"),
        ("0.5", "0,5", r"line 10 \(sgd.momentum\): the value should be a valid number.* but is '0,5'"),
        ("1e-6", ".nan", r"line 11 .* should be a finite number"),
        ("0.2", "20", r"line 3 \(data.valid\): give an archive, a fraction below 1"),
        ("weight_decay", "momentum", r"line 11: 'momentum' is given twice; keep one"),
        ("units: 6}", "units: 6", r"r.yaml, line 5 to \d: .* check the indentation, colons and brackets"),
        ("type: linear, units: 6", "units: 6", r"line 5 \(network.0\): 'type' is missing"),
        (", units: 6", "", r"line 5 .*'linear1': 'units' is missing; only the last layer"),
        ("  train: train.h5\n", "", r"line 1 \(data.train\): 'train' is missing"),
        (
            "train.h5",
            "absent.h5",
            r"line 2 \(data.train\): .*absent.h5: No such file or directory; check the path",
        ),
        ("train.h5", "cut.nnet", r"line 2 .*cut.nnet: this is not an HDF5 file; tnet-pack"),
        ("linear, units: 6", "file, path: absent", r"line 5 .*absent: No such file"),
        (
            "linear, units: 6",
            "file, path: front.nnet",
            r"line 5 .*front.nnet takes 5 values but .*train.h5 has 4; make",
        ),
        (
            "sigmoid",
            "{type: file, path: front.nnet}",
            r"line 6 .*takes 5 values but the layer before it gives 6; make",
        ),
        (
            "linear, units: 6",
            "file, path: cut.nnet",
            r"cut.nnet, line 4: the file ends inside a 6 x 4 matrix.*intact copy",
        ),
        (
            "linear, units: 6",
            "discrete_linear, blocks: 3, units: 6",
            r"line 5 .*4 inputs do not divide into 3 blocks",
        ),
        (
            "linear, units: 6",
            "discrete_linear, inputs: [1, 2], outputs: [1, 2]",
            r"line 5 .*take 3 values but are given 4",
        ),
        (
            "linear, units: 6",
            "shared_linear, instances: 4, units: 6",
            r"line 5 .*6 units do not divide into 4",
        ),
        ("- softmax", "- {type: block_softmax, sizes: [2, 2]}", r"line 8 .*add up to 4 but the input has 3"),
        *(
            (
                "- sigmoid",
                f"- {{type: reshape, shape: [3, 2]}}\n  - {{type: {layer}}}",
                f"line 7 .*layer {pattern}",
            )
            for layer, pattern in {
                "conv, filters: 2, size: [4, 1], name: wide": "'wide': a window of 4x1x1 is larger than "
                "its input of 3x2x1",
                "max_pool, size: [1, 1, 2]": "'max_pool1': a window of 1x1x2 is larger than its input of "
                "3x2x1",
                "avg_pool, size: [1, 2], step: [1, 0]": "'avg_pool1': a window of 1x2x1 .* steps of 1x0x1 "
                ".* 3x2x1",
                "conv, filters: 2, size: [1, 1], step: 0": "'conv1': a window of 1x1x1 .* steps of 0x0x1 "
                ".* 3x2x1",
                "reshape, shape: [2, 2, 2]": "'reshape2': the shape 2x2x2 has 8 values but a row has 6",
            }.items()
        ),
        ("- sigmoid", "- {type: max_pool, size: 2}", r"line 6 .*put a reshape layer before"),
        ("momentum: 0.5", "streams: 4", r"line 10 .*no recurrent layer; use sgd.batch_size"),
        ("- sigmoid", "- {type: embedding, vocabulary: 5, units: 2}", r"line 4 .*'embedding1' reads ids"),
        ("linear, units: 6", "embedding, units: 6", r"line 5 .*'vocabulary' is missing"),
        ("  train:", "\ttrain:", r"line 1 to 3: .*replace the tabs"),
        ("train: ", "train:\xa0", r"line 3: .*replace the no-break spaces"),
        ("- sigmoid", "- splice", r"line 6 .*either 'context'"),
        ("  - softmax\n", "", r"line 7 .*cross-entropy needs probabilities; end the network in softmax"),
        (
            "units: 3",
            "units: 2",
            r"train.h5, utterance 'u0', frame 0: the label 2 is outside the 2 outputs.*more units",
        ),
        ("}", ", name: same}", r"line 7 .*two layers are named 'same'"),
        ("}", ", learning_rate_factor: 0}", r"line 4 .*no layer learns"),
        ("0.5", "!!python/object/apply:os.getcwd []", r"line 10"),
        ("0.5", "&loop [*loop]", r"32 deep"),
        (RECIPE, "", r"r.yaml: this is not a recipe"),
    ],
)
def test_recipe(refusal, old, new, pattern):
    Path("r.yaml").write_text(RECIPE.replace(old, new))
    assert_refused(refusal, pattern)


@pytest.mark.parametrize(
    ("override", "pattern"),
    [
        ("sgd.momentun=0.5", r"override 'sgd.momentun=0.5' .* did you mean 'momentum'"),
        ("shedule.epochs=1", r"override 'shedule.epochs=1' .* did you mean 'schedule'"),
        ("network.9.units=1", r"there is no 'network.9'"),
        ("sgd.momentum.x=1", r"there is no 'sgd.momentum.x'"),
        ("seed", r"write KEY=VALUE"),
        ("schedule.type=linear", r"should be 'newbob', 'constant' or 'cosine'"),
    ],
)
def test_override(refusal, override, pattern):
    assert_refused(refusal, pattern, override)


def spoilt(shape, place, value, dtype=float):
    array = np.zeros(shape, dtype)
    array[place] = value
    return array


@pytest.mark.parametrize(
    ("changes", "pattern"),
    [
        *(
            (
                {"features": spoilt((200, 4), (45, 2), value, dtype)},
                r"utterance 'u2', frame 5: 'features' holds .*; correct",
            )
            for value, dtype in ((np.nan, "f4"), (np.inf, "f2"), (-np.inf, "f2"), (1e39, "f8"))
        ),
        ({"weights": spoilt(200, 199, np.nan)}, r"utterance 'u9', frame 19: 'weights' holds nan"),
        (
            {"weights": spoilt(200, 20, -1)},
            r"utterance 'u1', frame 0: 'weights' holds -1.0; make it 0 or more",
        ),
        ({"labels": spoilt(200, 21, -2, int)}, r"utterance 'u1', frame 1: the label is -2"),
        ({"labels": spoilt(200, 21, 2**32, int)}, r"frame 1: the label 4294967296 is outside"),
        ({"labels": np.full(200, -1)}, r"every frame is ignored"),
        ({"labels": np.zeros(199, int)}, r"'labels' has 199 rows but 'features' has 200"),
        ({"labels": np.zeros(200)}, r"'labels' is float64 of shape \(200,\); store integers"),
        ({"labels": np.zeros((200, 2), int)}, r"2 tasks but the output has 1 block"),
        ({"labels": None}, r"no labels or targets; add them with tnet-pack"),
        ({"labels": None, "targets": np.zeros((200, 2))}, r"'targets' has 2 columns but the network has 3"),
        ({"labels": None, "targets": spoilt((200, 3), 0, -1)}, r"frame 0: the target -1.0 is no probability"),
        ({"target_ids": np.zeros((200, 2), int)}, r"belong together"),
        ({"features": None}, r"no dataset 'features'"),
        ({"features": np.zeros(200)}, r"store numbers of shape \(frames, width\)"),
        ({"offsets": [0, 150, 100, 200]}, r"'offsets' must be integers that rise from 0"),
        ({"names": ["one"]}, r"one name for each of the 10 utterances"),
        ({"features": h5py.ExternalLink("other.h5", "features")}, r"'features' is a link"),
    ],
)
def test_archive(refusal, changes, pattern):
    toy_archive("train.h5", **changes)
    assert_refused(refusal, r"train\.h5.*" + pattern)


def test_archives_that_disagree(refusal):
    toy_archive("train.h5", classes=["a", "b", "c"])
    toy_archive("valid.h5", classes=["a", "c", "b"])
    assert_refused(
        refusal, r"valid.h5: class 1 is 'c', but 'b' in .*train.h5; use one label map", "data.valid=valid.h5"
    )
    toy_archive("valid.h5", width=5)
    assert_refused(refusal, r"valid.h5 has 5 features .*train.h5 has 4", "data.valid=valid.h5")


def test_check_prints_the_plan_and_writes_nothing(command, folder):
    before = set(folder.iterdir())
    status, report, _ = command("train", "cnn", "--check")
    assert status == 0 and set(folder.iterdir()) == before
    assert "gather + splice1 + normalize1\n  conv1\n  bias of conv1 + relu1 + max_pool1\n" in report
    assert float(re.search(r"memory .* ([\d.]+) MB for data", report)[1]) > 92012 * 23 * 4 / 1e6


def test_a_missing_recipe_lists_the_bundled_ones(refusal):
    assert re.search("dmeo: there is no such recipe file; .*demo", refusal("train", "dmeo"))


def test_a_finished_run_is_not_overwritten(command, refusal):
    assert command("train", "r.yaml", "--output", "run", "schedule.epochs=1")[0] == 0
    before = Path("run/final.h5").read_bytes()
    assert "choose another --output" in refusal("train", "r.yaml", "--output", "run", "seed=2")
    assert Path("run/final.h5").read_bytes() == before
    for expected in ("runs/r", "runs/r-2"):
        assert command("train", "r.yaml", "schedule.epochs=1")[0] == 0
        assert Path(expected, "final.nnet").exists()


@pytest.mark.parametrize(
    "text",
    [
        RECIPE.replace("\n", "\r\n").encode(),
        codecs.BOM_UTF8 + RECIPE.encode(),
        RECIPE.replace("  ", "\t").replace(": ", ":\t").encode(),
        RECIPE.title().replace("Train.H5", "train.h5").replace("\n", " \n\n").encode(),
        RECIPE.replace("units: 6", "units: 006").encode() + b"schedule:\n",
        RECIPE.replace("{type: linear, units: 6", "&a {type: linear, units: 6")
        .replace("{type: linear, units: 3", "{<<: *a, units: 3")
        .encode(),
    ],
    ids=range(6),
)
def test_a_recipe_as_people_save_it(text):
    Path("saved.yaml").write_bytes(text)
    assert load_recipe("saved.yaml").resolved() == load_recipe("r.yaml").resolved()


def test_paths_are_relative_to_the_recipe_but_overrides_to_the_working_folder(folder):
    Path("sub").mkdir()
    Path("sub/r.yaml").write_text(RECIPE)
    data = load_recipe("sub/r.yaml", ["data.valid=v.h5"]).settings.data
    assert (data.train, data.valid) == ([folder / "sub/train.h5"], [folder / "v.h5"])


def test_a_gpu_that_cannot_be_used(command, refusal, monkeypatch):
    monkeypatch.setattr("tnet.backends._driver", lambda: (0, 0))
    assert "no NVIDIA GPU" in refusal("train", "r.yaml", "--device", "cuda")
    assert "unknown device 'gpu'" in refusal("train", "r.yaml", "--device", "gpu")
    monkeypatch.setattr("tnet.backends._driver", lambda: (1, 12))
    monkeypatch.setitem(sys.modules, "cupy", None)
    assert 'pip install "cupy-cuda12x[ctk]"' in refusal("train", "r.yaml", "--device", "cuda")
    assert "there is no GPU 1" in refusal("train", "r.yaml", "--device", "cuda:1")
    status, _, log = command("train", "r.yaml", "--check", "--device", "auto")
    assert status == 0 and re.match(r'device: cpu .*pip install "cupy-cuda12x', log)


def test_a_driver_that_does_not_start_is_named(command, monkeypatch):
    broken = SimpleNamespace(cuDriverGetVersion=lambda version: 0, cuInit=lambda flags: 803)
    monkeypatch.setattr(
        "tnet.backends.ctypes", SimpleNamespace(**vars(ctypes) | {"CDLL": lambda name: broken})
    )
    assert re.match(
        r"device: cpu .*CUDA error 803", command("train", "r.yaml", "--check", "--device", "auto")[2]
    )


def test_a_key_outside_its_section_is_shown_its_place(refusal):
    assert_refused(refusal, r"it belongs in sgd\.learning_rate", "learning_rate=0.2")
