"""The bundled recipes: listing, copying, and running each briefly from an empty folder."""

import json
import re
import shlex
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import yaml

import tnet
from tnet.cli.train import main
from tnet.formats.hdf5 import archive
from tnet.formats.networks import read_network
from tnet.training.assembly import assemble
from tnet.training.recipe.bundled import BUNDLED, STAGES, recipes_in
from tnet.training.recipe.settings import load_recipe

pytestmark = pytest.mark.usefixtures("folder")


@pytest.fixture
def flags(capsys):
    def run(*arguments):
        with pytest.raises(SystemExit) as exit:
            main(arguments)
        return exit.value.code, *capsys.readouterr()

    return run


def shortened(path):
    with archive.Archive(Path(path)) as opened:
        data = opened.read(0, 2)
    archive.write([data], Path("short.h5"))
    return data


def train_briefly_and_export(command, name, *arguments):
    data = shortened(load_recipe(name).settings.data.train[0])
    overrides = ["data.train=short.h5", "data.valid=short.h5", "schedule.epochs=1", "export=onnx"]
    status, _, log = command("train", name, *overrides, *arguments)
    assert status == 0 and "epoch 1 " in log, log
    features = next(data.each())[1].astype(np.int64 if name == "words" else np.float32)
    session = onnxruntime.InferenceSession(f"runs/{name}/final.onnx", providers=["CPUExecutionProvider"])
    expected = tnet.load(f"runs/{name}/final.h5", device="cpu").forward(features)
    np.testing.assert_allclose(session.run(None, {"features": features})[0], expected, rtol=0, atol=1e-4)


@pytest.mark.parametrize("name", recipes_in(BUNDLED))
def test_each_trains_and_runs_in_onnx(command, name):
    train_briefly_and_export(command, name, *["network.6.blocks=1"] * (name == "recognizer-large"))


def test_the_large_recogniser_has_the_size_that_it_says():
    network = assemble(load_recipe("recognizer-large")).network
    assert round(sum(parameter.value.size for parameter in network.parameters()) / 1e6) == 28


@pytest.mark.parametrize("name", recipes_in(STAGES))
def test_a_stage_runs_after_the_commands_that_it_asks_for(command, refusal, name):
    complaint, *lines = refusal("train", name).splitlines()
    assert re.search(f"{name}.yaml, line .* needs runs/", complaint) and lines
    for program, *arguments in map(shlex.split, lines):
        if program == "tnet-train":
            train_briefly_and_export(command, *arguments)
        else:
            assert command(program.removeprefix("tnet-"), *arguments)[0] == 0
    train_briefly_and_export(command, name)


def test_adapt_keeps_the_old_hidden_layers(command, refusal):
    train_briefly_and_export(command, "adapt")
    old, new = read_network(BUNDLED / "files/broad_classes.nnet"), read_network(Path("runs/adapt/final.h5"))
    assert new.names == old.names and (old.output_width, new.output_width) == (11, 39)
    for before, after in zip(*(each.up_to("sigmoid1").parameters() for each in (old, new)), strict=True):
        np.testing.assert_array_equal(before.value, after.value)
    assert re.search(
        r"\(network.0\): .*nnet: there is no layer 'sigmoid'; did you mean 'sigmoid1'",
        refusal("train", "adapt", "network.0.up_to=sigmoid"),
    )
    assert "did you mean 'file'" in refusal("train", "adapt", "network.0.type=files")


def test_the_list_has_a_sentence_for_each(flags):
    status, text, _ = flags("--list")
    rows = dict(line.split(maxsplit=1) for line in text.splitlines())
    assert status == 0 and list(rows) == list(recipes_in(BUNDLED)) and "trap" in rows
    assert all(re.fullmatch(r"[A-Z].*\.", each) for each in rows.values())


@pytest.mark.parametrize("name", recipes_in(BUNDLED))
def test_a_copy_means_the_same(flags, name):
    assert flags("--copy", name)[0] == 0
    assert load_recipe(f"{name}.yaml").resolved() == load_recipe(name).resolved()
    own, bundled = (re.findall("#.*", (each / f"{name}.yaml").read_text()) for each in (Path(), BUNDLED))
    assert own == bundled


def test_a_copied_stage_reads_runs_beside_it(flags):
    assert flags("--copy", "pretrain-tune")[0] == 0
    copy = yaml.safe_load(Path("pretrain-tune.yaml").read_text())
    assert Path(copy["data"]["train"]).is_file() and copy["network"][0]["path"].startswith("runs/")


def test_copying_overwrites_nothing_and_suggests_a_name(flags):
    Path("demo.yaml").write_text("mine")
    status, _, log = flags("--copy", "demo")
    assert status == 1 and "would overwrite" in log and Path("demo.yaml").read_text() == "mine"
    status, _, log = flags("--copy", "tdn")
    assert status == 1 and "did you mean 'tdnn'" in log


def test_the_schema_is_printed(flags):
    status, text, _ = flags("--schema")
    assert status == 0 and json.loads(text)["required"] == ["data", "network"]
