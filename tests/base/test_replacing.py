"""An output replaces only tnet's own unedited file of its kind, and leaves no half of a pair."""

import itertools
import os
import shutil
import signal
from dataclasses import replace
from pathlib import Path

import h5py
import numpy as np
import platformdirs
import pytest

from tests.helpers import ROOT, layer, make_network, toy_archive, utterances, write_archive
from tests.runs import contents, in_child, write_recipe
from tnet import TnetError
from tnet.base.files import Inputs, atomic_write, check_writable, replacing_together, write_text
from tnet.base.replacing import overwriting
from tnet.formats.features import choose_writer
from tnet.formats.hdf5 import archive
from tnet.formats.networks import FORMATS, write_network
from tnet.speech.stream import UtteranceStream

DATA = utterances([2, 3], features=np.ones((5, 4), np.float32))
NETWORK = make_network(4, [layer("linear", units=2)])
FILE_FORMATS = [name for name, each in FORMATS.items() if not each.is_folder and name != "hdf5"]


def features(target):
    return lambda path: choose_writer(target.format(path), Inputs([]))(UtteranceStream([DATA]))


def text(content):
    def write(path):
        with atomic_write(path) as draft:
            draft.write_text(content)

    return write


def copy_of(name):
    def write(path):
        with atomic_write(path) as draft:
            shutil.copyfile(name, draft)

    return write


#: Writers by kind. Those that go through `text` or `copy_of` do not say what they write.
WRITERS = {
    "network": [lambda path, name=name: write_network(NETWORK, path, name) for name in FILE_FORMATS],
    "archive": [lambda path: archive.write([DATA], path), copy_of("plain.h5")],
    "foreign": [copy_of("foreign.h5")],
    "checkpoint": [copy_of(ROOT / "tests/stored/checkpoint_v1/run/checkpoint.h5")],
    "table": [features("ark:{}"), features("ark,t:{}")],
    "index": [features("ark,scp:o.ark,{}")],
    "npz": [copy_of("o.npz")],
    "htk": [copy_of("u0.fea")],
    "recording": [text("RIFF....WAVEfmt "), text("NIST_1A\n")],
    "recordings": [text("a a.wav\n"), text("a sox a.sph -t wav - |\n")],
    "prototype": [text("<Sigmoid> <InputDim> 2 <OutputDim> 2\n")],
    "mlf": [text("#!MLF!#\n")],
    "text": [text("name,label\n"), text("u1 [noise] yes\n"), text("<blk> 0\n1 1\n"), text("<!doctype html>")],
}


@pytest.mark.parametrize("kind", WRITERS)
def test_even_an_old_program_replaces_only_its_own_kind(folder, monkeypatch, kind):
    monkeypatch.setattr(os, "fsync", lambda _: None)
    toy_archive("plain.h5"), write_archive("foreign.h5", weights=[1])
    features("o.npz")(None), features("htk:.")(None)
    for number, make in enumerate(WRITERS[kind]):
        make(path := Path(f"old{number}"))
        before = path.read_bytes()
        for write in (each for other, writers in WRITERS.items() if other != kind for each in writers):
            with pytest.raises(TnetError, match="would replace this"), overwriting():
                write(path)
            assert path.read_bytes() == before
        for write in WRITERS[kind]:
            write(path)
    assert not list(folder.glob(".tnet-*"))


def no_attributes(*_):
    raise OSError("not supported")


@pytest.fixture(params=["ledger", "attribute", "both"])
def remembered_by(request, folder, monkeypatch):
    """A file system without attributes, or a home folder that does not last."""
    if request.param == "ledger":
        monkeypatch.setattr(os, "setxattr", no_attributes, raising=False)
    if request.param == "attribute":
        try:
            os.setxattr(folder, "user.test", b"")
        except (OSError, AttributeError):
            pytest.skip("the file system has no extended attributes")
        homes = (folder / f"home{number}" for number in itertools.count())
        monkeypatch.setattr(platformdirs, "user_state_path", lambda *_, **__: next(homes))
    return request.param


def assert_kept(path, write):
    before = path.read_bytes()
    with pytest.raises(TnetError, match=rf"{path.name}: the output would replace this .*; remove it"):
        write(path)
    assert path.read_bytes() == before


@pytest.mark.parametrize("lines", [1, 1_000_000])
def test_an_output_is_replaced_until_it_is_edited(remembered_by, lines):
    Path("a").mkdir()
    write_text(Path("a/talk.txt"), "one\n")
    write_text(Path("a/talk.txt"), "three\n" * lines)
    path = Path("a").rename("moved") / "talk.txt"
    write_text(path, "free\n" * lines)
    assert list(Path("moved").iterdir()) == [path]
    with path.open("r+") as file:
        file.write("F")
    os.utime(path, (1e9, 1e9))
    assert_kept(path, check_writable)
    assert_kept(path, text("new\n"))


def test_a_copied_folder_stays_replaceable_but_an_equal_typed_file_is_kept(folder):
    Path("a").mkdir()
    write_text(Path("a/hypothesis.txt"), "u1 yes\n")
    shutil.copytree("a", "b", copy_function=shutil.copyfile)
    write_text(Path("b/hypothesis.txt"), "u1 no\n")
    Path("b/reference.txt").write_text("u1 yes\n")
    assert_kept(Path("b/reference.txt"), text("u1 no\n"))


def test_a_file_that_is_typed_during_the_work_is_kept(folder):
    with pytest.raises(TnetError, match="would replace"), atomic_write(Path("talk.txt")) as draft:
        draft.write_text("heard")
        Path("talk.txt").write_text("typed")
    assert Path("talk.txt").read_text() == "typed"


def test_a_ledger_that_cannot_be_written_stops_nothing(folder, monkeypatch):
    monkeypatch.setattr(os, "setxattr", no_attributes, raising=False)
    monkeypatch.setattr(platformdirs, "user_state_path", lambda *_, **__: Path(os.devnull))
    write_text(Path("a.txt"), "first")
    write_text(Path("a.txt"), "second")
    assert Path("a.txt").read_text() == "second"


def test_files_of_other_programs_are_kept(folder):
    np.savez("own.npz", a=np.ones((1, 4)))
    Path("feats.ark").write_text("a [ 1 2 ]\n")
    write_archive("made.h5", features=np.ones((2, 4)))
    for name, target in {"own.npz": "{}", "feats.ark": "ark:{}", "made.h5": "{}"}.items():
        assert_kept(Path(name), features(target))


def test_an_archive_from_elsewhere_is_replaced_until_it_is_edited(remembered_by):
    path = Path(shutil.copyfile(ROOT / "tests/stored/archive_v1_transcripts.h5", "a.h5"))
    archive.write([DATA], path)
    with h5py.File(path, "r+") as file:
        file["weights"] = np.ones(5)
    assert_kept(path, features("{}"))


def test_a_network_does_not_give_way_to_a_poorer_one(command, refusal, folder):
    rich = make_network(4, [layer("linear", units=2)])
    rich.classes = ["yes", "no"]
    write_network(rich, Path("final.h5"))
    shutil.copyfile(ROOT / "tests/stored/aligner_v1.h5", "aligner.h5")
    for _ in range(2):
        assert command("convert", "final.h5", "final.nnet")[0] == 0
    before = contents(folder)
    assert "lacks its class names" in refusal("convert", "final.nnet", "final.h5")
    assert "lacks its HDF5 form" in refusal("convert", "final.nnet", "final.h5", "--to", "kaldi")
    assert "lacks its aligner" in refusal("convert", "final.h5", "aligner.h5")
    assert "this network" in refusal("pack", toy_archive("in.h5"), "final.h5")
    Path("in.h5").unlink()
    assert contents(folder) == before


def test_a_network_does_not_give_way_to_its_own_trunk(command, refusal, folder):
    write_network(make_network(4, [layer("linear", units=3), layer("linear", units=2)]), Path("whole.h5"))
    for _ in range(2):
        assert command("convert", "whole.h5", "trunk.h5", "--layer", "linear1")[0] == 0
    assert "some of its own layers" in refusal("convert", "trunk.h5", "whole.h5")


def test_an_old_program_overwrites_a_network_from_anywhere(command, folder):
    write_network(NETWORK, Path("a.kaldi"))
    Path("b.nnet").write_text("<Nnet> </Nnet>")
    assert command("compat", "nnet-copy", "a.kaldi", "b.nnet")[0] == 0
    assert Path("b.nnet").read_bytes() == Path("a.kaldi").read_bytes()


def test_a_resumed_run_keeps_what_was_edited(command, recipe):
    write_recipe(Path("r.yaml"), recipe)
    assert command("train", "r.yaml", "--output", "run", "schedule.epochs=1")[0] == 0
    typed = Path("run/recipe.yaml").read_text() + "# my notes\n"
    Path("run/recipe.yaml").write_text(typed)
    assert command("train", "r.yaml", "--output", "run", "schedule.epochs=2", "--resume")[0] == 0
    assert [path.read_text() for path in Path("run").glob("*kept*")] == [typed]


def test_an_archive_does_not_take_the_name_of_another_format(refusal, folder):
    assert "end it in .h5" in refusal("pack", toy_archive("in.h5"), "out.NPZ")


def test_a_writer_that_names_its_kind_is_refused_before_the_work(folder):
    Path("recipe.yaml").write_text("seed: 1\n")
    with pytest.raises(TnetError, match="this text file"):
        choose_writer("ark:recipe.yaml", Inputs([]))(UtteranceStream(map(pytest.fail, ["the work began"])))


@pytest.mark.parametrize("name", ["SIGKILL", "SIGTERM"])
@pytest.mark.posix
def test_a_list_never_outlives_its_archive(folder, name):
    number = signal.Signals[name]
    write = choose_writer("ark,scp:o.ark,o.scp", Inputs([]))
    write(UtteranceStream([DATA]))

    def work():
        rename = os.replace
        os.replace = lambda *names: (rename(*names), signal.raise_signal(number))
        write(UtteranceStream([replace(DATA, names=["new", "newer"])]))

    assert in_child(work) == -number
    assert Path("o.ark").read_bytes().startswith(b"new ")
    assert not Path("o.scp").exists() if number == signal.SIGKILL else "newer" in Path("o.scp").read_text()


def test_files_that_belong_together_fail_together(folder):
    write_network(NETWORK, Path("model.onnx"))
    Path("tokens.txt").write_text("#!MLF!#\n")
    before = contents(folder)
    with pytest.raises(TnetError, match=r"tokens\.txt"), replacing_together():
        write_network(make_network(4, ["relu"]), Path("model.onnx"))
        text("a 0\n")(Path("tokens.txt"))
    assert contents(folder) == before


def test_a_name_that_leaves_the_folder_and_returns_makes_nothing_outside(folder):
    choose_writer("htk:out", Inputs([]))(UtteranceStream([replace(DATA, names=["../stray/../out/a", "b"])]))
    assert sorted(map(Path.as_posix, Path().rglob("*"))) == ["out", "out/a.fea", "out/b.fea"]
