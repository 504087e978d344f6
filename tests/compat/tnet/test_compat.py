"""tnet-compat beyond the golden cases: options, the cache, reports, and the faults that it does not copy."""

import ctypes
import os
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest

from tests.helpers import ROOT, forward, layer, make_network, values
from tests.htk_files import mlf_text, read_htk, snapshot, write_htk
from tnet.backends.cpu.ops import CpuOps
from tnet.compat.tnet.cache import Rand48, bunches
from tnet.compat.tnet.report import objective_line
from tnet.formats.networks import read_network, write_network

RANDOM = np.random.default_rng(0)
X, LABELS = RANDOM.normal(size=(24, 4)).astype(np.float32), RANDOM.integers(3, size=24)
DATA = "-H net.init -S in.scp -I in.mlf -m map -L '*/' --BUNCHSIZE=4 --RANDOMIZE=F"
TRAIN = f"{DATA} --TARGETMMF=new"


@pytest.fixture
def network(folder):
    write_htk("u1.fea", X[:16])
    write_htk("u2.fea", X[16:])
    Path("in.scp").write_text("u1.fea\nu2.fea\n")
    Path("in.mlf").write_text(mlf_text({"u1": LABELS[:16], "u2": LABELS[16:]}))
    Path("map").write_text("0 1 2\n\n")
    network = make_network(
        4, [layer("shared_linear", units=4, instances=2), layer("linear", units=3), "softmax"]
    )
    write_network(network, Path("net.init"), "tnet")
    return network


@pytest.fixture
def old(command, network):
    """Runs a command line that must succeed, and gives its standard output."""

    def run(line):
        status, log, errors = command("compat", "--device", "cpu", *line.split())
        assert status == 0, errors
        return log

    return run


def weights(name="new"):
    return np.concatenate([each.ravel() for each in values(read_network(Path(name)))])


@pytest.mark.parametrize("seed", [1, 123, -5, 2**31 + 7])
@pytest.mark.posix
def test_generator_and_shuffle_follow_the_c_library(seed):
    library, random = ctypes.CDLL(None), Rand48(seed)
    library.srand48(ctypes.c_long(seed))
    drawn = np.concatenate([random.draw(count) for count in (3, 0, 1, 2000)])
    assert drawn.tolist() == [library.lrand48() for _ in drawn]
    for count in (1, 2, 3, 17, 255, 256, 257, 70_000):
        order = list(range(count))
        for index in range(1, count):
            other = library.lrand48() % (index + 1)
            order[index], order[other] = order[other], order[index]
        assert random.permutation(count).tolist() == order


@pytest.mark.parametrize(
    ("lengths", "cache", "used"),
    [([5, 5], 9, 8), ([5, 12], 8, 8), ([8, 12], 8, 16), ([30, 1], 8, 28), ([6, 7], 100, 12), ([5, 4], 1, 8)],
)
def test_the_cache_drops_the_last_bunch_and_the_last_overflow(lengths, cache, used):
    assert bunches(np.array(lengths), 4, cache, None).ravel().tolist() == list(range(used))


def test_threads_take_turns_with_the_utterances():
    assert bunches(np.array([2, 3, 4]), 4, 100, None, 2).tolist() == [
        [0, 1, 2, 3],
        [5, 6, -1, -1],
        [7, 8, -1, -1],
    ]


def test_a_thread_that_runs_dry_adds_nothing(ops, old, monkeypatch):
    monkeypatch.setattr("tnet.compat.tnet.command_line.open_device", lambda *choice: ops)
    threaded = old(f"TNet {TRAIN} --THREADS=2 -S in.scp").splitlines()[-1]
    assert "frames:48" in threaded
    Path("in.scp").write_text("u1.fea")
    old(f"TNet {TRAIN} --THREADS=2")
    old(f"TNet {DATA} --BUNCHSIZE=2 --TARGETMMF=single")
    np.testing.assert_allclose(weights(), weights("single"), atol=1e-6)


def test_short_beats_long_beats_prefixed_beats_bare(old):
    Path("conf").write_text("TNet:learning_rate=0.3\nLEARNINGRATE=0.4\nTNORM:LEARNINGRATE=0.5\nOTHER=1")
    for flags, rate in {"-n 0.1 --learning-rate=0.2": 0.1, "--LearningRate=0.2": 0.2, "": 0.3}.items():
        old(f"TNetCu {TRAIN} {flags} -C conf")
        old(f"TNetCu {DATA} -n{rate} --TARGETMMF=plain")
        assert (weights() == weights("plain")).all() and (weights() != weights("net.init")).any()


def test_log_lines(old):
    number = r"[\d.e+-]+"
    cuda, cpu = old(f"TNetCu {TRAIN}"), old(f"TNet -c {DATA} -O ent --BUNCHSIZE=024")
    assert re.fullmatch(
        rf"===== TNET TRAINING STARTED =====\n===== TNET TRAINING FINISHED \( {number}s \) "
        rf"\[FPS:{number},RT:{number}\] =====\n-- TR Xent:{number} frames:24 .*\n",
        cuda,
    )
    assert re.fullmatch(
        rf"===== TNET CROSSVALIDATION STARTED =====\n===== TNET FINISHED \( {number}s \) "
        rf"\[ FPS: {number} RT: {number} \] =====\n-- CV Xent:{number} frames:20 .*\n",
        cpu,
    )
    assert objective_line(0.0123, 1000, 1000) == "Xent:0.0123 frames:1000 err/frm:0.0000123 correct[100%]"
    chatty = old(f"TNetCu -ADV -T 1 {TRAIN}")
    for part in ("TNetCu -ADV -T 1 -H", "TNetCu (tnet ", "BUNCHSIZE = 4", "Writing network: new"):
        assert part in chatty


@pytest.mark.parametrize("mode", ["max", "soft", "dmax", "dsoft"])
def test_confusion(old, network, mode):
    y = forward(CpuOps(), network, X)
    matrix = np.eye(3)[LABELS].T @ (y if "soft" in mode else np.eye(3)[y.argmax(axis=1)])
    log = old(f"TNet -c {DATA} --THREADS=2 --CONFUSIONMODE={mode}")
    classes = np.array(re.findall(r"(\d) +([\d.]+)% \[(.*)/(.*)\]", log), float)
    right, counts = matrix.diagonal(), np.bincount(LABELS)
    np.testing.assert_allclose(classes.T, [range(3), 100 * right / counts, right, counts], 1e-5)
    if mode.startswith("d"):
        assert "Row:label" not in log
    else:
        np.testing.assert_allclose(
            np.array(log.partition("m 3 3")[2].split()[:9], float), matrix.ravel(), 1e-5
        )


def test_confusion_in_training_counts_what_the_report_counts(old):
    log = old(f"TNet {TRAIN} -n 0.5 --CONFUSIONMODE=dmax")
    right = sum(map(int, re.findall(r"% \[(\d+)/", log)))
    assert f"correct[{100 * right / 24:g}%]" in log
    assert log.splitlines()[2] == old(f"TNet {TRAIN} -n 0.5").splitlines()[2]


def test_the_cpu_trainer_spares_shared_weights_the_decay_and_a_config_s_momentum(old):
    Path("conf").write_text("MOMENTUM=0.9")
    results = []
    for line in (
        "TNet",
        "TNet -C conf",
        "TNet --MOMENTUM=0.9",
        "TNet --WEIGHTCOST=1",
        "TNetCu --WEIGHTCOST=1",
    ):
        old(f"{line} {TRAIN} --BUNCHSIZE=24" + " --GRADDIVFRM=F" * ("Cu" in line))
        results.append(weights()[:4])
    assert [np.allclose(each, results[0]) for each in results] == [True, True, False, True, False]


def test_target_names_and_training_in_place(old):
    Path("out").mkdir()
    old(f"TNetCu {DATA} -M out -o nnet")
    old(f"TNetCu {DATA} --TARGETMMF=net.init")
    assert (weights("out/net.nnet") == weights("net.init")).all()


def test_a_splice_in_the_network_joins_real_neighbours(old):
    network = make_network(4, [layer("splice", context=1), layer("linear", units=3), "softmax"])
    write_network(network, Path("net.init"), "tnet")
    write_network(make_network(4, [layer("splice", offsets=[0])]), Path("same.nnet"))
    loss = -np.log(forward(CpuOps(), network, X, [16, 8])[range(24), LABELS]).sum()
    for flags in ("", "--FEATURETRANSFORM=same.nnet"):
        log = old(f"TNetCu -c {DATA} --RANDOMIZE=T {flags}")
        assert float(re.search(r"Xent:(\S+)", log)[1]) == pytest.approx(loss, 1e-5)


def test_feacat_takes_files_and_both_conversions(old, network):
    old("TFeaCatCu -H net.init -l out --GMMBYPASS=T --LOGPOSTERIOR=T u2.fea")
    expected = np.log(np.sqrt(-2 * np.log(forward(CpuOps(), network, X[16:]))))
    np.testing.assert_allclose(read_htk("out/u2.fea")[1], expected, atol=1e-5)


@pytest.mark.posix
def test_a_list_may_come_through_a_pipe_but_a_network_may_not(old, refusal):
    source, sink = os.pipe()
    os.write(sink, b"u1.fea\nu2.fea\n")
    os.close(sink)
    assert "is a pipe" in refusal("compat", "TFeaCat", "-H", f"/dev/fd/{source}", "u1.fea")
    assert "frames: 24," in old(f"TNorm -H net.init -S /dev/fd/{source} --TARGETMMF=new")
    os.close(source)


def test_norm_only_shifts_a_constant_column(old):
    write_network(make_network(2, [layer("splice", offsets=[0])]), Path("same.nnet"))
    write_htk("u.fea", [[1e6, 1], [1e6, 5]])
    assert "frames: 2," in old("TNormCu -H same.nnet --TARGETMMF=new u.fea")
    assert weights().tolist() == [-1e6, -3, 1, 0.5]


@pytest.mark.parametrize(
    ("line", "pattern"),
    [
        (f"TNetCu {TRAIN} --THREADS=2", "TNetCu does not support --THREADS"),
        (f"TNetCu {TRAIN} --TEMPBASISFOLDER=x", "does not support --TEMPBASISFOLDER"),
        (f"TNet {TRAIN} --LEARNRATE=1", "did you mean 'LEARNINGRATE'"),
        (f"TNet {TRAIN} -l x", "does not support -l"),
        (f"TNet {TRAIN} --SEED 1", "write --SEED=VALUE"),
        (f"TNet {TRAIN} -n", "-n has no value"),
        (f"TNet {TRAIN} -n nan", "-n: LEARNINGRATE: .*finite"),
        (f"TNet {TRAIN} --RANDOMIZE=yes", "RANDOMIZE: 'yes' is no boolean"),
        (f"TNet {TRAIN} --THREADS=5", "lower THREADS"),
        ("TRbmCu -H net.init -S in.scp --TARGETMMF=new", "exactly one RBM"),
        (f"TNetCu {TRAIN} --LEARNRATEFACTORS=1:1:1", "3 factors but net.init has 2 trainable"),
        (f"--device cuda:0 TNetCu {TRAIN} --GPUSELECT=1", "contradicts"),
        (f"TNetCu {TRAIN} --BUNCHSIZE=25", "24 frames fill no bunch"),
        (f"TNetCu {TRAIN} -n 1e30", "no longer finite"),
        (f"TNetCu {TRAIN} -H cut.nnet", "needs a last softmax"),
        (f"TNetCu {TRAIN} -m in.scp", "in.scp has 2 labels but net.init has 3 outputs"),
        (f"TNetCu {TRAIN} -X rec", "(?s)2 utterance.*'u1.fea': no labels.*'u2.fea': no labels"),
        (f"TNetCu {TRAIN} u2.fea=u1.fea", "16 frames but 8 labels"),
        (f"TNetCu {TRAIN} u2.fea=wide.fea", "gives 4 values a frame, but the files before it 5"),
        (f"TNetCu {TRAIN} --MLFTRANSC=F -L . -X fea", "4 values a frame but the network has 3 outputs"),
        (f"TNetCu {DATA}", "has no name"),
        (f"TNetCu {DATA} -o init", "overwrite an input"),
        (f"TNetCu {DATA} --TARGETMMF=in.mlf", "overwrite an input"),
        (f"TNetCu {DATA} --TARGETMMF=absent/new -X rec", "absent/new: cannot write"),
        ("TFeaCat -H net.init -S in.scp", "u1.fea: the output would overwrite an input"),
        ("TFeaCat -H net.init -l out a/u.fea=u1.fea b/u.fea=u2.fea", "already belongs to u1.fea"),
        ("TFeaCat -H net.init -l out a/./../u.fea=u1.fea", "outside the folder"),
        ("TFeaCat -H net.init -l out nan.fea", "nan.fea, frame 1: the value nan"),
        ("TFeaCat -S in.scp", "SOURCEMMF is not set"),
        ("TFeaCat -H net.init", "there are no features"),
        ("TNorm -H net.init -S in.scp --TARGETMMF=net.init", "overwrite an input"),
        ("TNetCU -H net.init", "did you mean 'TNetCu'"),
    ],
)
def test_refusals_leave_everything_as_it_was(refusal, network, folder, line, pattern):
    write_network(network.up_to("linear1"), Path("cut.nnet"))
    write_htk("nan.fea", [[0] * 4, [np.nan] * 4])
    write_htk("wide.fea", np.zeros((8, 5)))
    before = snapshot(folder)
    assert re.search(pattern, refusal("compat", *line.split()))
    assert snapshot(folder) == before


@pytest.mark.posix
def test_linked_programs_run_from_a_shell_script(old, refusal):
    old("--link bin")
    old("--link bin")
    Path("tnet.py").write_text("raise SystemExit('this is not the package')")
    script = f"TNetCu -c {DATA} | grep Xent: | tail -n 1 | sed 's/.*\\[//; s/%\\].*//'; TNorm -Q"
    environment = os.environ | {"PATH": f"bin:{os.defpath}", "PYTHONPATH": str(ROOT)}
    done = subprocess.run(["sh", "-c", script], env=environment, capture_output=True, text=True)
    assert f"correct[{done.stdout.strip()}%]" in old(f"TNetCu -c {DATA}")
    assert done.returncode == 1 and "Exception thrown" in done.stderr
    Path("bin/TNet").write_bytes(b"\x7fELF")
    assert "did not make it" in refusal("compat", "--link", "bin")
