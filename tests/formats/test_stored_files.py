"""Files that released versions wrote. They are never made again: a new format version adds a file."""

import numpy as np
import pytest

import tnet
from tests.helpers import ROOT
from tnet.formats.hdf5.archive import Archive

STORED = ROOT / "tests/stored"


@pytest.mark.parametrize("path", sorted(STORED.glob("network*.*[5t]")), ids=lambda path: path.name)
def test_network(path):
    network, expected = tnet.load(path, device="cpu"), np.load(path.with_suffix(".npz"))
    np.testing.assert_allclose(
        network.forward(expected["features"]), expected["outputs"], rtol=1e-4, atol=1e-6
    )


def test_network_version_1_keeps_its_names():
    network = tnet.load(STORED / "network_v1.h5")
    assert (network.classes, network.priors.tolist()) == (["a", "b", "č"], [0.5, 0.25, 0.25])
    assert network.layer_names[-2] == "top"


def test_archive_version_1():
    with Archive(STORED / "archive_v1.h5") as archive:
        data = archive.read()
    assert (data.names, data.speakers, data.classes) == (["one", "dvě"], ["x", "y"], ["a", "b", "č"])
    assert (data.offsets.tolist(), data.frame_shift) == ([0, 1, 3], 0.01)
    assert {name: column.tolist() for name, column in data.columns.items()} == {
        "features": [[0, 1], [2, 3], [4, 5]],
        "labels": [2, -1, 0],
        "target_ids": [[2], [-1], [0]],
        "target_weights": [[1], [0], [0.5]],
        "targets": [[1, 0, 0], [0, 1, 0], [0, 0, 1]],
        "weights": [1, 0.5, 2],
    }


def test_archive_version_1_with_model_labels():
    with Archive(STORED / "archive_v1_model_labelled.h5") as archive:
        data = archive.read()
    assert (data.recordings, data.model_labelled) == (["one", "talk"], [False, True])


def test_archive_version_1_with_strings_of_fixed_length():
    with Archive(STORED / "archive_v1_transcripts.h5") as archive:
        data = archive.read()
    assert (data.names, data.speakers, data.classes) == (["one", "dvě"], ["x", "y"], ["a", "b", "č"])
    assert data.transcripts == ["žlutý kůň", ""]
