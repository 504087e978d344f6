"""What a line of a label file or a label map means."""

import fnmatch
import re
from pathlib import Path

import numpy as np
import pytest

from tests.sounds import write
from tnet.base.errors import TnetError
from tnet.formats.annotations import mlf
from tnet.formats.annotations.columns import LabelOptions, NoLabelsError, class_numbers
from tnet.formats.annotations.table import format_to_read
from tnet.formats.htk.scp import mask_pattern
from tnet.formats.lists import read_label_map

pytestmark = pytest.mark.usefixtures("folder")


def intervals(name):
    (utterance,) = format_to_read(Path(name)).read(Path(name), LabelOptions())
    return [interval for tier in utterance.tiers.values() for interval in tier]


@pytest.mark.parametrize(
    ("text", "labels"),
    [
        ("0 0.5 dog bark\n0.5 1 dog growl 0.9\n1 2 cat", "dog_bark dog_growl cat"),
        ("0 0.5 speaker 1\n0.5 1 speaker 2", "speaker_1 speaker_2"),
        ("0 0.5 sil\n0.5 1 speaker 2", "sil speaker_2"),
        ("0 0.5 a 7\n0.5 1 b 8", "a b"),
        ("0 0.5 a 1\n0.5 1 a -3.5 word", "a a"),
        ("start\tend\tlabel\n0\t0.5\tdog bark\tida\n0.5\t1\t\tove\n1\t2\tv 2.5\t1", "dog_bark  v_2.5"),
        ("0\t\t0.5\t\ta\n0.5\t1\tb", "a b"),
        ('0 0.5 "dog bark" x\n0.5 1 "say ""a"""\n1 2 ""\n2 3 \'n\'', "dog_bark say_\"a\"  'n'"),
        ('0 0.5 r\\\n0.5 1 "a\n1 2 r\\_0\n2 3 e\u0301', 'r\\ "a r\\_0 é'),
        ("0 5 h hello\n5 9 '2 a' -3\n9 11 \\'em\n11 12 \\303\\251\n12 13 \\351", "h 2_a 'em é \\351"),
        ('"0"\t"0.5"\t"a b"\n\\\t100\t200\n# 1 2 c', "a_b"),
        ("#\n0.5 1 a\n1.5 2 b", "a b"),
    ],
)
def test_labels_among_columns(text, labels):
    write("u.lab", text)
    assert [each.label for each in intervals("u.lab")] == labels.split(" ")


@pytest.mark.parametrize(
    "text",
    [
        "signal u\nseparator ;\nnfields 1\n#\n 0.25 121 a b; *\n 1.0 121 #",
        "#\n0.2500 100 a b\n1 100 #",
        "separator |\n#\n0.25 -1 a b | x\n1 -1 #",
    ],
)
def test_esps_and_festival(text):
    write("u.lab", text)
    assert [each[:3] for each in intervals("u.lab")] == [(0, 0.25, "a_b"), (0.25, 1, "#")]


@pytest.mark.parametrize("text", ["0\t1\ta\n#VALUE!\t2\tb", "signal u\n#\n0.5 a"])
def test_a_damaged_line_is_not_passed_over(text):
    write("u.lab", text)
    with pytest.raises(TnetError, match=f"u.lab, line {len(text.splitlines())}"):
        intervals("u.lab")


@pytest.mark.parametrize(
    ("line", "label"),
    [
        ("u 1 1 2 a 1", "a"),
        ("u 1 1 2 7", "7"),
        ("u 1 1 2 a NA lex ida", "a"),
        ("u A 1 2 dog bark 0.9", "dog_bark"),
        ("u\t1\t1\t2\tspeaker 2\t0.9", "speaker_2"),
        ('u 1 1 2 "no 2" 0.9', "no_2"),
        ("SPKR-INFO u 1 <NA> <NA> <NA> unknown ida <NA>\nSPEAKER u 1 1 2 <NA> <NA> ida <NA> <NA>", "ida"),
        ("SPEAKER u 1 1 2 <NA> <NA> Speaker 2 <NA> <NA>", "Speaker_2"),
        ("SPEAKER u 1 1 2 <NA> <NA> 3 0.9", "3"),
    ],
)
def test_ctm_and_rttm_are_known_by_content(line, label):
    write("labels", line)
    assert [each[:3] for each in intervals("labels")] == [(1, 3, label)]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("u 1 0 1 2 2 2", "give it as ark:labels"),
        ("u [ 0 1 ] [ 1 1 ]", "give it as ark:labels"),
        ("u 0.0 0.5 0.9 a", "no CTM line"),
        ("u 1 1 0.5 1.2 some words", "no CTM line"),
        ("SPEAKER u 1 1 x <NA> <NA> ida <NA> <NA>", "no RTTM line"),
    ],
)
def test_other_formats_are_not_taken_for_ctm(line, message):
    write("labels", line)
    with pytest.raises(TnetError, match=f"line 1: .*{message}"):
        intervals("labels")


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("<eps> 0\nb\t2\r\n\na 1", "<eps> a b"),
        ("0 sil\n1 dog bark", "sil dog_bark"),
        ("1 0\n0 1", "1 0"),
        ("0 1\n2 3", "0 1 2 3"),
        ("sil 0 1 2", "sil 0 1 2"),
        ("\ufeffa\n\ufeffe\u0301\ufeffb", "a é b"),
    ],
)
def test_label_maps(text, names):
    write("map", text)
    assert read_label_map(Path("map")) == names.split()


@pytest.mark.parametrize(
    ("text", "message"), [("a 1\nb 2", "symbol table"), ("a 0\nb 0", "symbol table"), ("é e\u0301", "once")]
)
def test_bad_label_maps(text, message):
    write("map", text)
    with pytest.raises(TnetError, match=message):
        read_label_map(Path("map"))


def test_an_mlf_is_decoded_and_a_label_map_may_spell_as_it_does():
    write("in.mlf", '#!MLF!#\n"*\\v\\304\\233ta.lab"\n0 1 "2a"\n1 2 \\303\\251 -3\n///\n0 2 other\n.\n')
    record = mlf.Mlf(Path("in.mlf")).find("ve\u030cta.lab")
    for classes in (["é", "2a"], ["\\303\\251", '"2a"'], ["e\u0301", "2a"]):
        assert record.segments(1, class_numbers(classes)) == ([1, 0], [1, 2])


def test_patterns_match_as_the_shell_s_do():
    random = np.random.default_rng(0)
    patterns = ["".join(random.choice(list("abc*?"), 6)) for _ in range(60)]
    write("in.mlf", "#!MLF!#\n" + "".join(f'"{each}"\n.\n' for each in patterns))
    labels, found = mlf.Mlf(Path("in.mlf")), set()
    for name in ("".join(random.choice(list("abc"), random.integers(1, 9))) for _ in range(300)):
        wanted = [each for each in patterns if any(fnmatch.fnmatchcase(n, each) for n in (name, f"/{name}"))]
        if wanted:
            assert labels.find(name).pattern == wanted[0]
            found.add(wanted[0])
        else:
            with pytest.raises(NoLabelsError):
                labels.find(name)
    assert len(found) > 10


@pytest.mark.parametrize("form", ["*u{}.lab", "*/u{}.*", "*/a_long_folder?/*u{}.???"])
def test_a_name_is_tried_against_few_patterns(monkeypatch, form):
    write("in.mlf", "#!MLF!#\n" + "".join(f'"{form.format(index)}"\n.\n' for index in range(500)))
    labels, tried = mlf.Mlf(Path("in.mlf")), []
    monkeypatch.setattr(mlf, "mask_pattern", lambda mask: tried.append(mask) or mask_pattern(mask))
    assert labels.find("x/a_long_folder1/u417.lab").pattern == form.format(417) and len(tried) < 4


def test_many_stars_do_not_backtrack():
    assert not re.fullmatch(mask_pattern("*a" * 40 + "*b"), "a" * 200)
    assert mask_pattern("*/%%_*_%*").fullmatch("x/y/ab_c_d_e").groups() == ("a", "b", "d")
