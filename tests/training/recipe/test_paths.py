"""Folders and patterns of archives, and the paths of a run that has moved."""

import shutil
from pathlib import Path

import pytest

from tests.helpers import toy_archive
from tests.runs import outcome
from tnet import TnetError
from tnet.training.recipe.settings import load_recipe


@pytest.fixture
def project(folder):
    project = folder / "my [own] project"
    (project / "shards").mkdir(parents=True)
    for seed, name in enumerate(["b.H5", "a.h5", "._a.h5"]):
        toy_archive(project / "shards" / name, seed=seed)
    (project / "shards/notes.txt").write_text("no archive")
    (project / "r.yaml").write_text(
        "data: {train: shards}\nnetwork: [linear, softmax]\nschedule: {epochs: 1}"
    )
    return project


@pytest.mark.parametrize("given", ["shards", "shards/*.?5", "sh*", "[shards/a.h5, '**/b.*']"])
def test_a_folder_or_a_pattern_stands_for_its_archives(project, given):
    (project / "r.yaml").write_text(f"data:\n  train: {given}\n  valid: {given}\nnetwork: [linear]")
    data = load_recipe(project / "r.yaml").settings.data
    assert data.train == data.valid == [project / "shards/a.h5", project / "shards/b.H5"]


def test_a_folder_without_archives_and_a_pattern_without_matches_are_named(project, refusal):
    with pytest.raises(TnetError, match=r"data\.train.*holds no \.h5 archive"):
        load_recipe(project / "r.yaml", ["data.train=."])
    assert "x*.h5: " in refusal("train", project / "r.yaml", "data.train=x*.h5")


def test_a_run_is_repeated_wherever_it_has_gone_with_its_inputs_or_without(project, folder, command):
    assert command("train", project / "r.yaml", "--output", project / "runs/one")[0] == 0
    shutil.copytree(project / "runs/one", "alone")
    assert load_recipe("alone/recipe.yaml").settings.data.train[0] == project / "shards/a.h5"
    project.rename("moved")
    assert command("train", "moved/runs/one/recipe.yaml", "--output", "again")[0] == 0
    assert outcome(Path("again")) == outcome(Path("alone"))
    assert "finished already" in command("train", "moved/runs/one/recipe.yaml", "--resume")[2]
