"""Names and transcripts in HDF5 files, whole and damaged."""

from dataclasses import replace
from pathlib import Path

import h5py
import numpy as np
import pytest

from tests.helpers import ROOT, make_network, toy_archive, utterances
from tests.runs import in_child, limit
from tnet import TnetError
from tnet.corpus.labelled import join
from tnet.formats.hdf5 import archive, checkpoint
from tnet.formats.networks import read_network, write_network
from tnet.speech.stream import split

TEXTS = ["a", "", "žlutý kůň " * 9000]


def spoken():
    data = utterances([2, 0, 5], features=np.ones((7, 2), np.float32))
    return replace(data, transcripts=TEXTS, speakers=["x", "y", "č"], classes=["one"])


def read(path):
    return join(list(archive.read_stream(Path(path)).batches()))


def test_transcripts_stay_with_their_utterances(folder):
    data = spoken()
    assert data.select(np.array([True, False, True])).transcripts == TEXTS[::2]
    assert join([data, data]).transcripts == TEXTS * 2
    assert join([data, replace(data, transcripts=None)]).transcripts is None
    archive.write([*split(data, 2), *split(data, 2)], Path("a.h5"))
    assert read("a.h5").transcripts == TEXTS * 2
    assert Path("a.h5").stat().st_size < 50_000  # the padding takes no room


def test_transcripts_that_cannot_be_stored_are_refused(folder):
    data, without = spoken(), replace(spoken(), transcripts=None)
    for groups in ([data, without], [without, data]):
        with pytest.raises(TnetError, match="only some utterances have transcripts"):
            archive.write(groups, Path("a.h5"))
    with pytest.raises(TnetError, match="zero byte"):
        archive.write([replace(data, transcripts=["a\0", "", ""])], Path("a.h5"))


def test_a_users_own_transcripts(folder):
    assert read(toy_archive("a.h5", transcripts=["ů b"] * 10)).transcripts == ["ů b"] * 10
    with pytest.raises(TnetError, match="'transcripts' has the shape"):
        read(toy_archive("a.h5", transcripts=["a"]))


def test_new_files_have_no_heap_and_read_as_before_in_h5py(folder):
    network = make_network(2, ["softmax"])
    archive.write([spoken()], Path("a.h5"))
    write_network(network, Path("n.h5"))
    checkpoint.write(Path("c.h5"), network, {}, [])
    for name, kind in {"a.h5": "tnet-archive", "n.h5": "tnet-network", "c.h5": "tnet-network"}.items():
        assert b"GCOL" not in Path(name).read_bytes()
        with h5py.File(name) as file:
            assert isinstance(file.attrs["format"], str) and file.attrs["format"] == kind
    with h5py.File("a.h5") as file:
        assert list(file["speakers"].asstr()) == [each.decode() for each in file["speakers"]] == list("xyč")
        assert file["transcripts"].fletcher32


@pytest.mark.parametrize(("name", "reader"), [("archive_v1.h5", read), ("network_v1.h5", read_network)])
@pytest.mark.posix
def test_no_flipped_bit_in_an_old_heap_hangs(folder, name, reader):
    intact = (ROOT / "tests/stored" / name).read_bytes()
    heap = intact.index(b"GCOL")

    def work():
        limit("CPU", 10)
        refused = 0
        for at in range(heap + 8, heap + 200, 8):
            for flip in (8, 8 << 8, 1 << 63):
                word = int.from_bytes(intact[at : at + 8], "little") ^ flip
                path = Path(f"{at}-{flip}.h5")
                path.write_bytes(intact[:at] + word.to_bytes(8, "little") + intact[at + 8 :])
                try:
                    reader(path)
                except TnetError as error:
                    refused += "heap" in str(error)
        assert refused

    assert in_child(work) == 0


@pytest.mark.parametrize("mode", ["r", "r+"])
@pytest.mark.parametrize("locking", [None, True, False, "best-effort"])
def test_a_file_that_this_process_has_open(folder, mode, locking):
    with h5py.File(toy_archive("a.h5"), mode, locking=locking) as file:
        np.testing.assert_array_equal(read("a.h5").features, file["features"])
