"""Kaldi's golden cases, and ways to run tests over them."""

import shutil

import numpy as np
import pytest
import yaml

from tests.helpers import ROOT
from tnet.formats.kaldi.primitives import Reader
from tnet.formats.kaldi.tables import Table

GOLDEN = ROOT / "tests/golden/kaldi"
needs_kaldi = pytest.mark.skipif(not shutil.which("nnet3-init"), reason="Kaldi is not on PATH")


def case_of(name):
    return yaml.safe_load((GOLDEN / name / "case.yaml").read_text())


def cases(*patterns):
    return sorted(path.name for pattern in patterns for path in GOLDEN.glob(pattern))


def matrices(path):
    return Table(f"ark:{path}").by_key(Reader.matrix)


def assert_close(got, expected, case):
    np.testing.assert_allclose(got, expected, **{key: case["tolerance"][key] for key in ("rtol", "atol")})


def assert_same_weights(network, expected, case):
    for got, wanted in zip(network.parameters(), expected.parameters(), strict=True):
        assert_close(got.value, wanted.value, case)


def on_back_ends(names, *on_host):
    """The host compiles kernels for each new geometry, which is slow, so it takes only a few cases."""
    pairs = [(backend, name) for backend in ("cpu", "cuda") for name in names]
    return pytest.mark.parametrize(
        ("ops", "name"), pairs + [("host", name) for name in on_host], indirect=["ops"]
    )
