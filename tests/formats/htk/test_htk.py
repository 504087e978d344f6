"""HTK features, lists, config files and MLFs, through tnet-pack and tnet-forward."""

import gzip
import os
import re
from pathlib import Path

import h5py
import numpy as np
import pytest

from tests.helpers import ROOT, layer, make_network
from tests.htk_files import (
    C0,
    MFCC,
    SAVED_AS,
    USER,
    A,
    C,
    D,
    E,
    K,
    N,
    mlf_text,
    read_htk,
    snapshot,
    write_htk,
)
from tnet.base.errors import TnetError
from tnet.formats.annotations.mlf import Mlf
from tnet.formats.htk.scp import derived_name
from tnet.formats.networks import write_network

X = np.random.default_rng(0).normal(size=(12, 3)).astype(np.float32)
LABELS = {"u1": "aaabbAAAAbba", "u2": "bAa"}
TEXTS = {
    "in.scp": "data/u1.fea\nu2.fea=data/u1.fea[2,4]{0.5}\n",
    "in.mlf": mlf_text(LABELS),
    "map": "a\nb\nA\n",
    "conf": '# front end\nTARGETKIND = MFCC_D\nHPARM: DELTAWINDOW = "1"  # narrow\nCMEANMASK = %?.fea\n',
    "u": "<CEPSNORM> <MFCC>\n<MEAN> 3\n 1 2 3\n",
}
PACK = ["in.scp", "out.h5", "--labels", "in.mlf", "--label-map", "map", "--htk-config", "conf"]


@pytest.fixture
def corpus(folder):
    write_htk("data/u1.fea", X, MFCC)
    for name, text in TEXTS.items():
        Path(name).write_text(text)
    write_network(make_network(3, [layer("splice", offsets=[-1])]), Path("delay.nnet"))


@pytest.fixture
def packed(command, folder):
    def run(source, *flags, config=None):
        if config:
            Path("conf").write_text(config)
        status, _, log = command(
            "pack", source, "out.h5", *flags, *(["--htk-config", "conf"] if config else [])
        )
        assert status == 0, log
        with h5py.File("out.h5") as file:
            return {name: dataset[()] for name, dataset in file.items()} | dict(file.attrs)

    return run


def slope(x):
    padded = np.vstack([x[:1], x, x[-1:]])
    return (padded[2:] - padded[:-2]) / 2


@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize("kind", [USER, MFCC | K, MFCC | C, MFCC | C0 | C | K, 12])
def test_every_storage_gives_the_values(packed, order, kind):
    write_htk("u.1", X, kind, 250_000, order)
    Path("in.scp").write_text("u.1\npart=u.1[3,7]")
    got = packed("in.scp")
    np.testing.assert_allclose(got["features"], np.vstack([X, X[3:8]]), atol=1e-4 if kind & C else 0)
    assert got["frame_shift"] == 0.025 and list(got["names"]) == [b"u", b"part"]


def test_the_setting_decides_where_both_byte_orders_fit(packed):
    write_htk("u.fea", np.zeros((256, 256)), 0, 0x01000001, "<")
    assert packed("u.fea")["features"].shape == (65536, 1)
    assert packed("u.fea", config="NATURALREADORDER=T")["features"].shape == (256, 256)


def test_gzipped_text_with_a_name_that_a_shell_would_run(packed, refusal):
    name = "&u;$(x).gz" if os.name == "nt" else "|u;$(x).gz"
    Path(name).write_bytes(gzip.compress(b"\xef\xbb\xbf1 2\r\n\r\n3\t-4e1 \r\n"))
    assert packed(name)["features"].tolist() == [[1, 2], [3, -40]]
    for content in (gzip.compress(b"1 2\n3"), gzip.compress(b"1 x"), b"1 2", b""):
        Path(name).write_bytes(content)
        assert "gzipped text with one frame a line" in refusal("pack", name, "out.h5")
    Path(name).write_bytes(gzip.compress(b"1 2")[:-5])
    assert "the compressed file is damaged" in refusal("pack", name, "out.h5")


@pytest.mark.parametrize(
    ("kind", "stored", "config", "expected"),
    [
        (MFCC | C0 | E, X, "TARGETKIND=MFCC_E", X[:, [0, 2]]),
        (MFCC | C0 | E, X, "TARGETKIND=anon_0", X[:, :2]),
        (MFCC | D | A, X, "TARGETKIND=MFCC_D", X[:, :2]),
        (MFCC | E, X, "TARGETKIND=MFCC_E_D_N\nDELTAWINDOW=1", np.hstack([X[:, :2], slope(X)])),
        (MFCC | E | D | N, X, "TARGETKIND=MFCC_D", X[:, :2]),
        (MFCC | E | D | N, X, "DERIVWINDOWS=2_1", np.hstack([X, slope(X[:, 1:])])),
        (USER, X, "DERIVWINDOWS=1_1", np.hstack([X, slope(X), slope(slope(X))])),
        (USER, X, "TARGETKIND=USER_Z", X - X.mean(axis=0)),
        (USER, X[:0], "TARGETKIND=USER_D_Z\nSTARTFRMEXT=2", np.zeros((0, 6))),
    ],
)
def test_kinds(packed, kind, stored, config, expected):
    write_htk("u.fea", stored, kind)
    np.testing.assert_allclose(packed("u.fea", config=config)["features"], expected, atol=1e-6)


@pytest.mark.parametrize("style", SAVED_AS)
def test_text_files_as_people_save_them(corpus, packed, style):
    for name, text in TEXTS.items():
        Path(name).write_bytes(SAVED_AS[style](text).encode())
    got = packed("in.scp", *PACK[2:])
    expected = [np.hstack([x - [1, 2, 3], slope(x)]) for x in (X, X[2:5])]
    np.testing.assert_allclose(got["features"], np.vstack(expected), atol=1e-6)
    assert "".join("abA"[label] for label in got["labels"]) == "".join(LABELS.values())
    assert len(got["classes"]) == 3


@pytest.mark.parametrize(
    ("name", "old", "new", "pattern"),
    [
        ("in.scp", "[2,4]", "[2,12]", "in.scp, line 2: the range ends at frame 12 but .* has 12 frames"),
        ("in.scp", "[2,4]", "[4,2]", "line 2: .* is no list entry"),
        ("in.scp", "data/u1.fea\n", "u1.wav data/u1.fea\n", "line 1: u1.wav: No such.*sources and targets"),
        ("in.scp", "u2.fea=", "other/u1.fea=", "line 2: the name 'u1' already belongs to data/u1.fea"),
        ("in.scp", "data/u1.fea\n", "u1.fea=map\n", "line 1: map: this has no header of HTK"),
        ("in.scp", TEXTS["in.scp"], "\n", "the list is empty"),
        ("in.mlf", "#!MLF!#\n", "", "first line must be #!MLF!#"),
        ("in.mlf", "0 100000 a", "a", "'u1': line 3: 'a' has no times"),
        ("in.mlf", "0 100000 a", "\n", "'u1': line 5: frames 0 to 0 have no label"),
        ("in.mlf", "0 100000 a", "0 300000 a", "line 4: frames 1 to 2 have two labels"),
        ("in.mlf", "0 100000 a", "0 100000 c", "line 3: the label 'c' is not in the label map"),
        ("in.mlf", "1200000 a", "99999999999999999 a", "12 frames but 1000000000000 labels"),
        ("in.mlf", ".\n", "", "line 15: the record before has no end"),
        ("in.mlf", "300000 a\n.\n", "300000 a", "line 16: .* cut short"),
        ("in.mlf", '"*/u2.lab"', '"*/u2.lab" -> labels', "line 16: expected a name"),
        ("in.mlf", '"*/u2.lab"', '"*/u1.rec"', "both .*u1.lab.* and .*u1.rec"),
        ("conf", "MFCC_D", "PLP_D", "is MFCC, which cannot become PLP_D"),
        ("conf", "MFCC_D", "MFCC_E", "cannot add an energy"),
        ("conf", "MFCC_D", "MFCC_Q", "conf, line 2: TARGETKIND: 'MFCC_Q' is no HTK kind"),
        ("conf", '"1"', "09", "conf, line 3: DELTAWINDOW: '09' is no integer"),
        ("conf", "KIND =", "KIND", "conf, line 2: .* is no setting"),
        ("conf", "%?.fea", "%?.plp", "CMEANMASK .* finds no speaker"),
        ("conf", "CMEANMASK", "CMEANDIR", "CMEANDIR is set but CMEANMASK is not"),
        ("u", "<MFCC>", "<PLP>", "u: it is for PLP; .*<CEPSNORM> <MFCC> <MEAN> 3"),
        ("u", " 3\n 1", " 999999999999\n 1", "promises 999999999999 values and has 3"),
        ("u", " 1 ", " nan ", "value 1 is nan"),
    ],
)
def test_mistakes_are_named(corpus, refusal, folder, name, old, new, pattern):
    assert old in TEXTS[name]
    Path(name).write_text(TEXTS[name].replace(old, new, 1))
    before = snapshot(folder)
    assert re.search(pattern, refusal("pack", *PACK))
    assert snapshot(folder) == before


@pytest.mark.parametrize("kind", [MFCC, MFCC | C | K])
def test_a_cut_or_a_wrong_size_in_the_header_is_refused(corpus, refusal, kind):
    write_htk("data/u1.fea", X, kind)
    intact = Path("data/u1.fea").read_bytes()
    flipped = [intact[:at] + bytes([intact[at] ^ 64]) + intact[at + 1 :] for at in (0, 1, 2, 3, 8, 9)]
    cut = [
        intact[:length] for length in (0, 12, *np.random.default_rng(0).integers(len(intact) - 2, size=20))
    ]
    for damaged in (*flipped, *cut, intact + bytes(12)):
        Path("data/u1.fea").write_bytes(damaged)
        assert refusal("pack", *PACK).startswith("in.scp, line 1: data/u1.fea: ")


@pytest.mark.parametrize("name", [*TEXTS, "data/u1.fea"])
def test_random_damage_never_ends_in_a_traceback(corpus, command, name):
    intact, random, statuses = Path(name).read_bytes(), np.random.default_rng(1), []
    for place in random.integers(len(intact), size=60):
        junk = random.choice([b"", b"\0", b"\xff\x7f", b"\n", b" ", b"9" * 30, b"-", b"[", b"=", b'"', b"*"])
        Path(name).write_bytes(intact[:place] + junk + intact[place + random.integers(3) :])
        statuses.append(command("pack", *PACK)[0])
    assert set(statuses) == {0, 1}


def test_pack_reports_every_utterance_with_its_likely_cause(folder, refusal):
    lengths = {"good": 10, "halved": 40, "absent": 5, "short": 30, "long": 30}
    for name, length in lengths.items():
        write_htk(f"{name}.fea", np.zeros((length, 2)), period=50_000)
    Path("in.scp").write_text("\n".join(f"{name}.fea" for name in lengths))
    Path("map").write_text("a")
    labels = {"good": "a" * 10, "halved": "a" * 80, "short": "a" * 29, "long": "a" * 36}
    Path("in.mlf").write_text(mlf_text(labels, "../feats/{}.rec", 50_000))
    patterns = [
        "in.mlf: .* 4 utterance",
        "'halved': 40 frames but 80 labels; the frame periods .* factor of 2 .*5 ms",
        "'absent': no labels",
        "'short': 30 frames but 29 labels; the ends",
        "'long': 30 frames but 36 labels",
    ]
    for pattern, line in zip(patterns, refusal("pack", *PACK[:6]).splitlines(), strict=True):
        assert re.search(pattern, line)


def test_times_are_rounded_and_a_short_overhang_is_dropped(corpus, packed):
    Path("in.mlf").write_text('#!MLF!#\n"*/u?.lab"\n0 99999 a -3.5 x\n99999 100001 A\n100001 500000 b\n.\n')
    np.savez("in.npz", u7=X[:3])
    assert packed("in.npz", *PACK[2:6])["labels"].tolist() == [0, 1, 1]


def test_the_earliest_matching_record_wins(folder):
    patterns = ["x/u.lab", "*/y/u.lab", "z*.lab", "*/u.lab", "w/u.lab", "x/u.lab"]
    Path("in.mlf").write_text("#!MLF!#\n" + "".join(f'"{each}"\n.\n' for each in patterns))
    mlf = Mlf(Path("in.mlf"))
    assert [mlf.find(f"{each}/u.lab").line for each in ("x", "a/y", "z", "w", "ay", "*")] == [
        2,
        4,
        6,
        8,
        8,
        8,
    ]
    with pytest.raises(TnetError, match=r"line 2 has 'x/u.lab', so check folder and extension"):
        mlf.find("*/u.rec")


@pytest.mark.parametrize(
    ("logical", "where", "extension", "expected"),
    [
        ("a.b/u.1.fea", "*/", "lab", "*/u.1.lab"),
        ("a.b/u", None, "lab", "a.b/u.lab"),
        ("a/./b/u.fea", "out", None, "out/b/u.fea"),
        ("a/u.init", "", "", "u"),
    ],
)
def test_derived_names(logical, where, extension, expected):
    assert derived_name(logical, where, extension) == expected


def test_forward_sees_a_range_s_real_neighbours_and_writes_htk(corpus, command):
    write_htk("data/u1.fea", X, period=50_000, order="<")
    Path("conf").write_text("TFEACAT:STARTFRMEXT=1\nTNET:TARGETKIND=USER_D")
    assert command("forward", "delay.nnet", "in.scp", "htk:new/out", "--htk-config", "conf")[0] == 0
    for name, rows in {"u1": [0, *range(11)], "u2": [1, 2, 3]}.items():
        period, values = read_htk(f"new/out/{name}.fea")
        assert period == 50_000 and (values == X[rows]).all()


def test_forward_matches_the_original_on_speaker_normalisation(command, tmp_path, monkeypatch):
    monkeypatch.chdir(ROOT / "tests" / "golden" / "tnet" / "htk_cmn_cvn")
    settings = "TARGETKIND=PLP_D_Z CMEANMASK=%%_*.fea VARSCALEMASK=%%%%.fea VARSCALEFN=global.var"
    (tmp_path / "conf").write_text(settings.replace(" ", "\n"))
    command("forward", "net.nnet", "list.scp", f"htk:{tmp_path}", "--htk-config", tmp_path / "conf")
    np.testing.assert_allclose(read_htk(tmp_path / "bb_1.fea")[1], read_htk("bb_1.out")[1], 2e-5, 2e-5)


@pytest.mark.parametrize(
    ("source", "output", "pattern"),
    [
        ("in.scp", "htk:data", "would overwrite an input"),
        pytest.param("in.scp", "htk:alias", "would overwrite an input", marks=pytest.mark.posix),  # a link
        ("up.npz", "htk:data", "outside the folder"),
        ("up.scp", "htk:data", "outside the folder"),
        pytest.param("linked.npz", "htk:data", "outside the folder", marks=pytest.mark.posix),
        ("twice.npz", "htk:data", "two utterances are named"),
    ],
)
def test_forward_keeps_to_its_folder_and_spares_inputs(corpus, refusal, folder, source, output, pattern):
    Path("alias").symlink_to("data")
    Path("data/parent").symlink_to("..")
    np.savez("up.npz", **{"../u": X})
    np.savez("linked.npz", **{"parent/u": X})
    np.savez("twice.npz", **{"u": X, "./u": X})
    Path("up.scp").write_text("x/./../u.fea=data/u1.fea")
    before = snapshot(folder)
    assert pattern in refusal("forward", "delay.nnet", source, output)
    assert snapshot(folder) == before


@pytest.mark.parametrize("setting", ["TARGETKIND = MFCC_Z", "VARSCALEFN = scale"])
def test_a_network_refuses_features_without_its_processing(command, refusal, folder, setting):
    write_htk("u1.fea", X, MFCC)
    Path("scale").write_text("<VARSCALE> 3 1 4 9")
    Path("conf").write_text(setting)
    Path("in.mlf").write_text(mlf_text({"u1": LABELS["u1"]}))
    Path("r.yaml").write_text("data: {train: in.h5, valid: in.h5}\nnetwork: [linear, softmax]")
    assert command("pack", "u1.fea", "in.h5", "--labels", "in.mlf", "--htk-config", "conf")[0] == 0
    assert command("pack", "u1.fea", "plain.h5", "--labels", "in.mlf")[0] == 0
    assert command("train", "r.yaml", "--output", "run", "schedule.epochs=1", "sgd.batch_size=4")[0] == 0
    assert command("forward", "run/final.h5", "u1.fea", "out.npz", "--htk-config", "conf")[0] == 0
    for words in (
        "forward run/final.h5 u1.fea out.npz",
        "forward run/final.h5 u1.fea out.npz --layer linear1",
        "score run/final.h5 plain.h5",
        "train r.yaml data.valid=plain.h5",
    ):
        assert "give the --htk-config" in refusal(*words.split())
