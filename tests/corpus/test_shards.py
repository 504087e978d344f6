"""Packing in shards: however it is run, after a kill, and with more data."""

import shutil
import sys
from pathlib import Path

import numpy as np
import pytest

import tnet
from tests.runs import mpiexec
from tests.sounds import noise, record
from tnet.corpus import labelled
from tnet.formats.hdf5 import archive

pytestmark = pytest.mark.usefixtures("folder")
HOURS = ["--shard-hours", str(1.05 / 3600)]
FLAGS = ["--text", "in", "--normalize", "speaker"]


def say(name, samples=None):
    record(f"in/{name}.wav", noise(0.5) * (1 + len(name)) / 9 if samples is None else samples)
    Path(f"in/{name}.txt").write_text(f"this is {name[-1]}", "utf-8")


def shards(folder="shards"):
    return {path.name: path.read_bytes() for path in sorted(Path(folder).glob("*.h5"))}


def stored(*paths):
    parts = []
    for path in paths:
        with archive.Archive(Path(path)) as opened:
            parts.append(opened.read())
    return labelled.join(parts)


@pytest.fixture
def packed(command):
    for name in ["ann/a", "ann/bb", "ann/ccc", "bob/d", "cy/e", "di/f"]:
        say(name)
    assert command("pack", "in", "shards", *FLAGS, *HOURS)[0] == 0
    return shards()


def test_the_shards_hold_what_one_archive_holds_and_keep_a_normalised_speaker_whole(packed, command):
    assert command("pack", "in", "one.h5", *FLAGS)[0] == 0
    one, parts = stored("one.h5"), [stored(f"shards/{name}") for name in packed]
    assert [len(part.names) for part in parts] == [3, 2, 1]
    joined = labelled.join(parts)
    assert (joined.names, joined.transcripts, joined.speakers) == (one.names, one.transcripts, one.speakers)
    np.testing.assert_array_equal(joined.features, one.features)


@pytest.mark.posix
def test_ranks_write_the_same_shards(packed):
    result = mpiexec(2, Path(sys.executable).with_name("tnet-pack"), "in", "ranks", *FLAGS, *HOURS)
    assert result.returncode == 0 and shards("ranks") == packed, result.stderr


def test_a_pack_that_was_cut_short_is_not_trained_on_and_goes_on(packed, command, refusal, monkeypatch):
    write = archive.write

    def killed(parts, path):
        if path.name.endswith("1.h5"):
            raise KeyboardInterrupt
        write(parts, path)

    with monkeypatch.context() as patch:
        patch.setattr(archive, "write", killed)
        assert command("pack", "in", "cut", *FLAGS, *HOURS)[0] == 130
    for given in ("cut", "cut/*.h5"):
        assert "with --resume" in refusal("train", "recognizer", f"data.train={given}")
    assert "add --resume" in refusal("pack", "in", "cut", *FLAGS, *HOURS)
    status, _, log = command("pack", "in", "cut", *FLAGS, "--resume")
    assert status == 0 and "2 of 3 shard(s)" in log and shards("cut") == packed
    assert not Path("cut/.unfinished").exists()


def test_a_shard_that_was_lost_is_named(packed, command):
    assert "lacks" not in command("pack", "in", "one.h5", "--like", "shards")[2]
    Path("shards/shard-00002.h5").unlink()
    log = command("train", "recognizer", "data.train=shards", "--check")[2]
    assert log.count("lacks 1 of its 3 shards, such as shard-00002.h5") == 1


def test_more_data_goes_into_new_shards(packed, command):
    say("abe/g")
    Path("shards/shard-00001.h5").unlink()
    assert command("pack", "in", "shards", *FLAGS, *HOURS, "--resume")[0] == 0
    shutil.rmtree("in")
    say("zoe/h")
    assert command("pack", "in", "shards", "--text", "in", "--like", "shards", "--resume")[0] == 0
    assert packed.items() <= shards().items()
    assert stored(*sorted(Path("shards").glob("*.h5"))[3:]).names == ["abe/g", "zoe/h"]


def test_what_would_spoil_the_shards_is_refused(packed, command, refusal):
    assert "other features" in refusal("pack", "in", "shards", "--text", "in", "--resume")
    assert "empty folder" in refusal(
        "pack", "in", shutil.copytree("shards", "own", ignore=shutil.ignore_patterns(".*")), *HOURS
    )
    assert "add --shard-hours" in refusal("pack", "in", "new", "--resume")
    assert "go into a folder" in refusal("pack", "in", "a.h5", *HOURS)
    assert "above 0" in refusal("pack", "in", "new", "--shard-hours", "0")
    say("bob/d", -noise(0.5))
    assert "remove 'shard-00001.h5'" in refusal("pack", "in", "shards", *FLAGS, "--resume")
    assert shards() == packed
    Path("shards/shard-00001.h5").unlink()
    assert command("pack", "in", "shards", *FLAGS, "--resume")[0] == 0 and shards().keys() == packed.keys()


def test_stored_features_may_come_back_in_another_order():
    features = {f"u{number}": np.full((50, 2), number, np.float32) for number in range(7)}
    labels = {name: np.arange(50) % 2 for name in features}
    tnet.pack(
        "shards", {name: features[name] for name in list(features)[:6]}, labels=labels, shard_hours=1 / 3600
    )
    for name in ("shard-00000.h5", "shard-00002.h5"):
        Path("shards", name).unlink()
    tnet.pack(
        "shards",
        {f"u{number}": features[f"u{number}"] for number in (0, 4, 6, 1, 5)},
        labels=labels,
        resume=True,
    )
    parts = [stored(f"shards/{name}") for name in shards()]
    assert [part.features[::50, 0].tolist() for part in parts] == [[0, 1], [2, 3], [4, 5], [6]]
    assert all(part.columns["labels"].sum() == 25 * len(part.names) for part in parts)


def test_a_folder_of_shards_is_an_input_like_an_archive(packed, command):
    assert command("pack", "shards", "joined.h5")[0] == 0
    joined, wanted = stored("joined.h5"), stored(*(f"shards/{name}" for name in packed))
    assert (joined.names, joined.transcripts) == (wanted.names, wanted.transcripts)
    assert tnet.info("joined.h5").audio == tnet.info("shards/shard-00000.h5").audio
    np.testing.assert_array_equal(joined.features, wanted.features)
    assert tnet.info("shards").utterances == 6
