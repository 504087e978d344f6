"""No output replaces a file of another kind, leaves half a pair, or makes anything outside its target."""

import os
import shutil
import signal
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from tests.helpers import ROOT, layer, make_network, toy_archive, utterances, write_archive
from tests.training.test_resume import contents, in_child
from tnet import TnetError
from tnet.base.files import Inputs, atomic_write, replacing_together
from tnet.formats.features import choose_writer
from tnet.formats.hdf5 import archive
from tnet.formats.networks import FORMATS, write_network
from tnet.speech.stream import UtteranceStream

DATA = utterances([2, 3], features=np.ones((5, 4), np.float32))
NETWORK = make_network(4, [layer("linear", units=2)])
FILE_FORMATS = [name for name, each in FORMATS.items() if not each.is_folder]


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
def test_a_file_gives_way_to_its_own_kind_alone(folder, monkeypatch, kind):
    monkeypatch.setattr(os, "fsync", lambda _: None)
    toy_archive("plain.h5"), write_archive("foreign.h5", weights=[1])
    features("o.npz")(None), features("htk:.")(None)
    for number, make in enumerate(WRITERS[kind]):
        make(path := Path(f"old{number}"))
        before = path.read_bytes()
        for write in (each for other, writers in WRITERS.items() if other != kind for each in writers):
            with pytest.raises(TnetError, match="would replace this"):
                write(path)
            assert path.read_bytes() == before
        for write in WRITERS[kind]:
            write(path)
    assert not list(folder.glob(".tnet-*"))


def test_a_writer_that_names_its_kind_is_refused_before_the_work(folder):
    Path("recipe.yaml").write_text("seed: 1\n")
    with pytest.raises(TnetError, match="this text file"):
        choose_writer("ark:recipe.yaml", Inputs([]))(UtteranceStream(map(pytest.fail, ["the work began"])))


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM])
def test_a_list_never_outlives_its_archive(folder, number):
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
    assert sorted(map(str, Path().rglob("*"))) == ["out", "out/a.fea", "out/b.fea"]
