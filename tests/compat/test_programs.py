"""What holds for the old programs of both families."""

from pathlib import Path

import numpy as np
import pytest

from tests.devices import open_ops
from tests.helpers import forward, layer, make_network
from tests.htk_files import mlf_text, read_htk, write_htk
from tnet.formats.networks import write_network

X = np.random.default_rng(0).normal(size=(8, 4)).astype(np.float32)
TOP = [layer("linear", units=3), "softmax"]
LABELLED = "-S in.scp -I in.mlf -m map -L '*/'"
KALDI = "--feature-transform=front.h5 in.scp ark:in.ali net.h5 new"
TRAINERS = [
    *(f"{name} {LABELLED} --TARGETMMF=new" for name in ("TNet", "TNetCu", "TRecurrentCu")),
    f"TNetCu -c {LABELLED}",
    "TRbmCu -S in.scp --TARGETMMF=new",
    *(f"nnet-train-{name} {KALDI}" for name in ("frmshuff", "perutt", "multistream", "multistream-perutt")),
]
THINNING = {"subsample": layer("subsample", factor=2), "statistics_pool": "statistics_pool"}


def write_files(front, top):
    write_htk("u.fea", X)
    texts = {"in.scp": "u.fea", "in.mlf": mlf_text({"u": [0] * 8}), "map": "0 1 2", "in.ali": "u" + " 0" * 8}
    for name, text in texts.items():
        Path(name).write_text(text + "\n")
    write_network(first := make_network(4, front), Path("front.h5"))
    write_network(second := make_network(first.output_width, top), Path("net.h5"))
    return second.after(first)


@pytest.mark.parametrize("kind", THINNING)
@pytest.mark.parametrize("line", TRAINERS)
def test_trainers_refuse_fewer_outputs_than_frames(folder, refusal, line, kind):
    words = line.split() + ["-H", "net.h5", "--FEATURETRANSFORM=front.h5"] * line.startswith("T")
    for name, layers in {"front": ([THINNING[kind]], TOP), "net": (["tanh"], [THINNING[kind], *TOP])}.items():
        write_files(*layers)
        assert f"{name}.h5: layer '{kind}1' leaves fewer outputs" in refusal("compat", "--device=cpu", *words)
        assert not Path("new").exists()


@pytest.mark.parametrize("kind", THINNING)
def test_such_a_network_is_run_unless_frames_are_added_at_the_ends(folder, command, refusal, kind):
    network = write_files([layer("splice", offsets=[0])], [THINNING[kind], *TOP])
    words = ["compat", "--device=cpu", "TFeaCat", "-H", "net.h5", "-l", "out", "u.fea"]
    assert "leave out STARTFRMEXT" in refusal(*words, "--STARTFRMEXT=1")
    assert command(*words)[0] == 0
    np.testing.assert_allclose(read_htk("out/u.fea")[1], forward(open_ops("cpu"), network, X), atol=1e-6)
