"""What a fraction in `data.valid` holds out."""

import logging
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

from tests.helpers import write_archive
from tnet import TnetError
from tnet.speech.frames import offsets_of
from tnet.training.assembly import assemble
from tnet.training.recipe.bundled import BUNDLED, copy_recipe
from tnet.training.recipe.settings import load_recipe

pytestmark = pytest.mark.usefixtures("folder")
POOLED = "network=[statistics_pool, linear, softmax]"


def archive(name, count, labels=None, lengths=4, **lists):
    """`labels` has a class for each utterance; by default every utterance has the classes 0 and 1."""
    lengths = np.broadcast_to(lengths, count)
    features = np.random.default_rng(list(name.encode())).normal(size=(lengths.sum(), 2))
    labels = np.arange(lengths.sum()) % 2 if labels is None else np.repeat(labels, lengths)
    datasets = {"features": features, "labels": labels, "names": [f"{name}{index}" for index in range(count)]}
    return write_archive(f"{name}.h5", offsets=offsets_of(lengths), **datasets | lists)


def named(numbers):
    return [f"n{number}" for number in numbers]


@pytest.fixture
def split(caplog):
    """Gives the training data, the validation data and the log."""

    def run(archives, *overrides):
        caplog.clear()
        with caplog.at_level(logging.INFO, "tnet"):
            recipe = load_recipe({"data": {"train": archives}, "network": ["linear", "softmax"]}, overrides)
            return *assemble(recipe).datasets, caplog.text

    return run


def shared(train, valid, name):
    return set(train.listed(name, gaps=True)) & set(valid.listed(name, gaps=True)) - {""}


def classes_of(dataset):
    return Counter(dataset.scattered(10**6).columns["labels"][::4].tolist())


def test_whole_speakers_whatever_the_seed_and_the_order_of_the_archives(split):
    archives = [archive(name, 50, speakers=named(np.arange(50) % 10)) for name in "ab"]
    train, valid, log = split(archives, "data.valid=0.2")
    assert len(valid.places) == 10 and not shared(train, valid, "speakers") and "1 of 10 speakers" in log
    other = split(archives[::-1], "data.valid=0.2", "seed=7")[1]
    assert sorted(other.listed("names")) == sorted(valid.listed("names"))


@pytest.mark.parametrize("main", ["anna", "zoe", "kim", "lu"])
@pytest.mark.parametrize(("guest", "kind", "held"), [(5, "as whole speakers", 5), (2, "as utterances", 13)])
def test_the_main_speaker_is_trained_on(split, main, guest, kind, held):
    _, valid, log = split(archive("a", 100, speakers=[main] * (100 - guest) + ["mia"] * guest))
    assert len(valid.places) == held and kind in log


@pytest.mark.parametrize("speakers", [None, ["anna"] * 100 + ["zoe"] * 100])
def test_whole_recordings_where_speakers_will_not_do(split, speakers):
    train, valid, log = split(archive("a", 200, speakers=speakers, recordings=named(np.arange(200) // 10)))
    assert len(valid.places) == 10 and not shared(train, valid, "recordings")
    assert "as whole recordings" in log and ("since whole speakers cannot" in log) == bool(speakers)


@pytest.mark.parametrize("gap", [None, [""] * 5])
def test_a_gap_in_the_speakers_drops_none(split, gap):
    known = archive("a", 100, speakers=named(np.arange(100) % 10))
    train, valid, log = split([known, archive("b", 5, speakers=gap)], "data.valid=0.2")
    assert 19 <= len(valid.places) <= 25 and not shared(train, valid, "speakers")
    assert "2 of 10 speakers; 5 utterances without a speaker" in log


def test_an_unknown_speaker_stays_with_the_recording(split):
    recordings = named(np.arange(100) // 10)
    speakers = [name if index % 2 else "" for index, name in enumerate(recordings)]
    train, valid, _ = split(archive("a", 100, speakers=speakers, recordings=recordings), "data.valid=0.3")
    assert len(valid.places) == 20 and not shared(train, valid, "recordings")


def test_an_archive_that_is_listed_twice_is_not_on_both_sides(split):
    train, valid, _ = split([archive("a", 50)] * 2)
    assert len(valid.places) == 16 and not shared(train, valid, "names")


def test_nor_are_copies_of_a_recording(split):
    features = np.tile(np.random.default_rng(0).normal(size=(80, 2)), (5, 1))
    train, valid, _ = split(archive("a", 100, np.arange(100) % 2, features=features), POOLED)
    trained, held = ({int(name[1:]) % 20 for name in part.listed("names")} for part in (train, valid))
    assert len(held) == 2 and not trained & held


@pytest.mark.parametrize("network", [POOLED, "seed=1"])
@pytest.mark.parametrize("speakers", ["none", "the classes", "others"])
def test_every_class_that_can_be_is_on_both_sides(split, speakers, network):
    labels = np.repeat([0, 1, 2, 3], [150, 47, 2, 1])
    given = {"none": None, "the classes": named(labels), "others": named(np.arange(200) % 20)}[speakers]
    train, valid, log = split(archive("a", 200, labels, speakers=given), network)
    assert set(classes_of(train)) == {0, 1, 2, 3} and set(classes_of(valid)) == {0, 1, 2}
    assert 20 <= len(valid.places) <= 30 and "1 of the classes are too rare" in log
    assert ("as whole speakers" in log) == (speakers == "others")


def test_a_class_of_one_speaker_leaves_the_others_whole(split):
    speakers = named(np.arange(100) // 10) + ["noise"] * 10
    train, valid, log = split(archive("a", 110, [0, 1] * 50 + [2] * 10, speakers=speakers), POOLED)
    assert classes_of(valid) == {0: 5, 1: 5, 2: 1} and shared(train, valid, "speakers") == {"noise"}
    assert "split within it" in log


def test_a_rare_frame_label_is_on_both_sides(split):
    labels = np.arange(400) % 2
    labels[[41, 203]] = 2
    path = write_archive("a.h5", features=np.ones((400, 1)), labels=labels, offsets=np.arange(0, 401, 4))
    for part in split(path)[:2]:
        assert set(part.scattered(400).columns["labels"]) == {0, 1, 2}


def test_many_small_classes_do_not_starve_training(split):
    train, valid, log = split(archive("a", 100, np.arange(100) // 2), POOLED)
    assert len(valid.places) == 20 and len(classes_of(train)) == 50 and "30 of the classes" in log


@pytest.mark.parametrize("lengths", [[0, 50], [200, 300, 400], [1000, 10, 10]])
def test_a_few_long_utterances_give_their_ends(split, lengths):
    numbers = np.arange(sum(lengths))[:, None]
    train, valid, _ = split(archive("a", len(lengths), lengths=lengths, features=numbers))
    ends = [
        number
        for end, size in zip(np.cumsum(lengths), lengths, strict=True)
        for number in range(end - size // 10, end)
    ]
    assert valid.sample(10**6).features.ravel().tolist() == ends and train.frames == sum(lengths) - len(ends)


def test_recordings_and_transcripts_are_never_cut(split):
    assert len(split(archive("a", 3, [0, 0, 1]), POOLED)[1].places) == 1
    with pytest.raises(TnetError, match="no utterance to spare"):
        split(archive("a", 2, [0, 1]), POOLED)
    assert split(archive("a", 2, transcripts=["a", "b"]), "objective=ctc")[1].frames == 4


@pytest.mark.parametrize("each", [1, 3], ids=["utterances", "speakers"])
def test_more_data_moves_nobody_to_the_other_side(split, each):
    archives = [
        archive(name, 300, speakers=[f"{name}-{index // each}" for index in range(300)] if each > 1 else None)
        for name in "abc"
    ]
    held = [set(split(archives[:count])[1].listed("names")) for count in (1, 2, 3)]
    assert held[0] == {name for name in held[1] if name[0] == "a"}
    assert held[1] == {name for name in held[2] if name[0] != "c"} and len(held[2]) == pytest.approx(
        90, abs=25
    )


def test_a_run_that_goes_on_validates_on_nobody_whom_the_network_has_learnt(folder, command):
    """Two speakers are split by utterances, and more of them as whole speakers, by lots that take n5."""
    archive("a", 40, speakers=named(5 + np.arange(40) % 2))
    archive("b", 160, speakers=named(10 + np.arange(160) % 8))
    Path("r.yaml").write_text("data: {train: a.h5}\nnetwork: [linear, softmax]\nschedule: {epochs: 1}")

    def held(run, *overrides):
        status, _, log = command("train", "r.yaml", *overrides, "--output", run)
        assert status == 0, log
        return {name[0] for name in Path(run, "valid.txt").read_text().split()}, "been trained on" in log

    more = ["data.train=[a.h5, b.h5]", "data.valid=0.2"]
    assert held("first") == ({"a"}, False) and "a" in held("afresh", *more)[0]
    assert held("second", *more, "network=first/final.h5") == ({"b"}, False)
    Path("first/trained.json").unlink()
    assert held("second", *more, "network=first/final.h5", "schedule.epochs=2", "--resume") == ({"b"}, False)
    assert held("third", "data.valid=0.5", "network=second/final.h5") == ({"a"}, True)


def test_a_named_archive_is_used_as_given(split):
    train, valid, log = split(archive("a", 10, speakers=["anna"] * 10), "data.valid=a.h5")
    assert train.frames == valid.frames == 40 and "too good" in log


def test_bundled_validation_data_goes_only_with_bundled_training_data():
    bundled = [BUNDLED.parent / "data/demo_valid.h5"]
    copy = copy_recipe("demo")
    edited = Path("mine.yaml")
    edited.write_text(copy.read_text().replace(bundled[0].with_name("demo_train.h5").as_posix(), "own.h5"))
    Path("own.yaml").write_text(f"data: {{train: own.h5, valid: {bundled[0]}}}\nnetwork: [linear]")
    for recipe, overrides, valid in [
        ("demo", [], bundled),
        (copy, [], bundled),
        ("own.yaml", [], bundled),
        ("demo", ["data.train=own.h5", f"data.valid={bundled[0]}"], bundled),
        ("demo", ["data.train=own.h5"], 0.1),
        ("bottleneck-classify", ["data.train=own.h5"], 0.1),
        (copy, ["data.train=own.h5"], 0.1),
        (edited, [], 0.1),
    ]:
        assert load_recipe(recipe, overrides).settings.data.valid == valid, (recipe, overrides)
