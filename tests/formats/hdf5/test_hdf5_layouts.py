"""tnet-pack on the archives of other tools."""

from pathlib import Path

import h5py
import numpy as np
import pytest
from scipy.io import netcdf_file

import tnet
from tests.damage import count_refusals
from tests.helpers import write_archive
from tnet.formats.hdf5.archive import Archive

pytestmark = pytest.mark.usefixtures("folder")
FEATURES = np.random.default_rng(0).normal(size=(5, 4)).astype(np.float32)
LABELS, NAMES, CLASSES = np.array([2, 2, 0, 1, 1], np.int32), ["a/x", "b"], ["p", "q", "r"]
TAGS = np.array(NAMES, "S6")
CURRENNT = {
    "inputs": FEATURES,
    "seqLengths": np.array([3, 2], np.int32),
    "seqTags": TAGS.view("S1").reshape(2, 6),
    "targetClasses": LABELS,
}
RETURNN = {
    "inputs": FEATURES,
    "seqTags": TAGS,
    "seqLengths": [[3, 1, 3], [2, 1, 2]],
    "targets/data/a_word": [7, 8],
    "targets/data/states": LABELS,
    "targets/labels/states": CLASSES,
}


def espnet(path):
    write_archive(path, **{"a/x": FEATURES[:3], "b": FEATURES[3:]})


def returnn(path):
    with h5py.File(write_archive(path, **RETURNN), "a") as file:
        file.create_group("targets/size").attrs["states"] = [3, 1]


def next_generation(path, parser="sparse", labels=(LABELS[:3], LABELS[3:])):
    with h5py.File(path, "w") as file:
        file["seq_names"], file["streams/states/feature_names"] = NAMES, CLASSES
        for stream, kind, parts in (
            ("mel", "feature_sequence", np.split(FEATURES, [3])),
            ("states", parser, labels),
        ):
            file[f"streams/{stream}/data/a\\x"], file[f"streams/{stream}/data/b"] = parts
            file[f"streams/{stream}"].attrs["parser"] = kind


def segments(path):
    next_generation(path, "segment_alignment", ([[2, 2], [0, 1]], [[1, 2]]))


def currennt(path):
    write_archive(path, **CURRENNT, labels=np.zeros((3, 4), "S1"), numSeqs=np.zeros(2))


def classic(path):
    with netcdf_file(path, "w") as file:
        for size in range(2, 7):
            file.createDimension(f"n{size}", size)
        for name, values in CURRENNT.items():
            file.createVariable(name, values.dtype, [f"n{size}" for size in values.shape])[:] = values


def caffe(path):
    write_archive(path, data=FEATURES.reshape(5, 1, 2, 2), label=LABELS[:, None].astype(np.float32))


LAYOUTS = [espnet, returnn, next_generation, segments, currennt, classic, caffe]


def packed(command):
    status, _, log = command("pack", "in", "out.h5")
    assert status == 0, log
    with Archive(Path("out.h5")) as archive:
        return archive.read()


@pytest.mark.parametrize("write", LAYOUTS)
def test_layouts(command, write):
    write("in")
    found = packed(command)
    np.testing.assert_array_equal(found.features, FEATURES, strict=True)
    if write is caffe:
        assert found.offsets.tolist() == list(range(6))
    else:
        assert (found.names, found.offsets.tolist()) == (NAMES, [0, 3, 5])
    np.testing.assert_array_equal(found.columns.get("labels"), None if write is espnet else LABELS)
    assert found.classes == (CLASSES if write in (returnn, next_generation, segments) else None)


@pytest.mark.parametrize("write", LAYOUTS)
def test_damage(write):
    write("damaged")
    assert count_refusals(Path("damaged"), lambda: list(tnet.read_corpus("damaged")), 40) >= 10


@pytest.mark.parametrize(
    "datasets",
    [
        CURRENNT | {"targetClasses": None, "targetPatterns": FEATURES[:, :2]},
        RETURNN | {"targets/data/states": FEATURES[:, :2]},
        {"data": FEATURES, "label": FEATURES[:, :2]},
    ],
)
def test_dense_targets(command, datasets):
    write_archive("in", **datasets)
    np.testing.assert_array_equal(packed(command).columns["targets"], FEATURES[:, :2])


def test_returnn_ids_without_targets(command):
    write_archive("in", inputs=LABELS, seqTags=NAMES, seqLengths=[[3, 0], [2, 0]])
    assert {name: each.tolist() for name, each in packed(command).columns.items()} == {
        "features": LABELS[:, None].tolist()
    }


def test_lilcom(command):
    lilcom = pytest.importorskip("lilcom")
    whole, *chunks = (lilcom.compress(each.copy(), -10) for each in np.split(FEATURES, [2, 4]))
    with h5py.File("in", "w") as file:
        file["__LHOTSE_INTERNAL_CHUNK_SIZE__"], file["a"] = 2, np.void(whole)
        dataset = file.create_dataset("b", (2,), h5py.vlen_dtype(np.uint8))
        dataset[0], dataset[1] = (np.frombuffer(each, np.uint8) for each in chunks)
    np.testing.assert_allclose(packed(command).features, FEATURES, atol=2**-10)


@pytest.mark.parametrize(
    ("datasets", "message"),
    [
        (CURRENNT | {"seqLengths": [3, 3]}, "counts 2 utterances and 6 frames"),
        (CURRENNT | {"inputs": None}, "no array 'inputs'"),
        (CURRENNT | {"targetClasses": LABELS / 3}, "not all class numbers"),
        (RETURNN | {"seqLengths": [3, 2]}, "rename it 'classes'"),
        ({"a": FEATURES, "b": FEATURES.T}, "utterance 'b'"),
        ({"a": h5py.ExternalLink("other.h5", "a")}, "is a link"),
        ({"feats": FEATURES, "offsets": [0, 5]}, "no dataset 'features'"),
    ],
)
def test_refusals(refusal, datasets, message):
    write_archive("in", **datasets)
    assert message in refusal("pack", "in", "out.h5")


@pytest.mark.parametrize("name", ["data", "label", "features", "inputs"])
@pytest.mark.parametrize("kind", ["link", "virtual", "raw"])
def test_nothing_leads_to_another_file(refusal, monkeypatch, name, kind):
    write_archive("other.h5", x=FEATURES)
    with h5py.File("in", "w") as file:
        if kind == "link":
            file[name] = h5py.ExternalLink("other.h5", "x")
        elif kind == "raw":
            file.create_dataset(name, (5, 4), "f4", external="other.h5")
        else:
            layout = h5py.VirtualLayout((5, 4), "f4")
            layout[:] = h5py.VirtualSource("other.h5", "x", (5, 4))
            file.create_virtual_dataset(name, layout)
    opened, take = [], h5py.Group.__getitem__
    monkeypatch.setattr(h5py.Group, "__getitem__", lambda group, key: opened.append(key) or take(group, key))
    assert f"in: '{name}' is a link" in refusal("pack", "in", "out.h5")
    assert kind != "link" or name not in opened
