"""What differs between Linux, macOS and Windows: paths, names, encodings, open files and stopping."""

import errno
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from tests.helpers import ROOT
from tests.runs import after_each_epoch, contents, outcome, write_recipe
from tests.sounds import model_for, packed, record, write
from tnet import TnetError
from tnet.base.files import check_writable, replacing_together, write_text
from tnet.training.wording import without_folders

pytestmark = pytest.mark.usefixtures("folder")
IS_WINDOWS = sys.platform == "win32"
#: As on Windows, where a program's pipes and files are not UTF-8 unless it says so.
LEGACY = {"PYTHONPATH": str(ROOT), "PYTHONUTF8": "0", "PYTHONIOENCODING": "cp1252"}
NAMES = ["Žofie/ŋa 1", "ann/2"]


@pytest.fixture
def sounds(folder):
    paths = [folder / "my sounds" / f"{name}.wav" for name in NAMES]
    for path in paths:
        record(path)
    return paths


@pytest.mark.parametrize(
    ("name", "header", "line"),
    [
        ("list.txt", "", "{whole}"),
        ("list.txt", "", "{relative}"),
        ("list.txt", "", '".\\{relative}"'),
        ("list.csv", "file_name\r\n", "{relative}"),
        ("list.csv", "file_name\r\n", "{whole}"),
        ("list.scp", "", "{key} {whole}"),
        ("list.scp", "", "{key} {relative}"),
    ],
)
def test_a_list_from_windows_gives_the_same_names(command, folder, sounds, name, header, line):
    relative = [str(path.relative_to(folder)).replace("/", "\\") for path in sounds]
    rows = (line.format(key=key, whole=sounds[key], relative=relative[key]) for key in range(2))
    write(name, header + "".join(f"{row}\r\n" for row in rows))
    assert packed(command, name).names == (["0", "1"] if "key" in line else NAMES)


@pytest.mark.parametrize(
    "texts",
    ["name,text\nmy sounds\\Žofie\\ŋa 1.wav,a\nmy sounds\\ann\\2.wav,b\n", "Žofie\\ŋa_1 a\nann\\2 b\n"],
)
def test_names_with_backslashes_find_their_recordings(command, folder, sounds, texts):
    write("texts", texts)
    record("my sounds/$RECYCLE.BIN/deleted.wav")
    data = packed(command, folder / "my sounds", "--text", "texts")
    assert dict(zip(data.names, data.transcripts, strict=True)) == dict(zip(NAMES, "ab", strict=True))


def test_a_command_in_a_list_gives_its_bytes_unchanged(command, sounds):
    copy = "import sys; sys.stdout.buffer.write(open(sys.argv[1], 'rb').read())"
    write("list.scp", f'a "{sys.executable}" -S -c "{copy}" "{sounds[0]}" |\nb {sounds[0]}\n')
    (_, piped), (_, plain) = packed(command, "list.scp", "--allow-commands").each("features")
    assert piped.tobytes() == plain.tobytes()


def test_a_missing_file_on_a_drive_is_named_whole(refusal):
    write("list.txt", "Q:\\My sounds\\a.wav\n")
    assert "Q:/My sounds/a.wav" in refusal("pack", "list.txt", "out.h5").replace("\\", "/")


def test_a_path_in_double_quotes_is_explained(refusal):
    assert "single quotes" in refusal("train", "demo", 'data.train="C:\\Users\\ann\\a.h5"')


@pytest.mark.parametrize(("kind", "suffix"), [("textgrid", ".TextGrid"), ("htk", ".fea")])
def test_any_name_gets_a_file_of_its_own(command, folder, kind, suffix):
    names = {
        "10:30": "10_30",
        "who?": "who_",
        "con": "_con",
        "aux/x": "_aux/x",
        "etc./y": "etc_/y",
        "cone": "cone",
    }
    record("a.wav")
    write("list.scp", "".join(f"{name} a.wav\n" for name in names))
    model_for(packed(command, "list.scp"))
    out = folder / "my outputs"
    status, _, log = command("forward", "net.h5", "list.scp", f"{kind}:{out}")
    assert status == 0, log
    found = {path.relative_to(out).as_posix().removesuffix(suffix) for path in out.rglob(f"*{suffix}")}
    assert found == set(names.values() if IS_WINDOWS else names)


@pytest.mark.parametrize("kind", ["textgrid", "htk"])
def test_names_that_differ_in_case_never_share_a_file(command, kind):
    record("a.wav")
    write("list.scp", "ann a.wav\nAnn a.wav\n")
    model_for(packed(command, "list.scp"))
    status, _, log = command("forward", "net.h5", "list.scp", f"{kind}:out")
    assert "rename one" in log if status else len(contents(Path("out"))) == 2


def test_pipes_get_utf_8_and_plain_line_ends():
    work = "lambda _: print('ŋ') or open('Žŋ')"
    start = f"from tnet.cli.common import *; execute(new_parser('a', '', ''), [], {work})"
    done = subprocess.run([sys.executable, "-c", start], env=os.environ | LEGACY, capture_output=True)
    assert done.stdout == "ŋ\n".encode() and done.stderr.endswith("'Žŋ'\n".encode())


@pytest.mark.parametrize("place", ["/home/Ann Lee/", "C:\\Users\\Ann Lee\\", "C:/Ann/", "\\\\lab\\Ann\\"])
def test_a_report_names_no_folder_of_any_system(place):
    assert without_folders(f"{place}a.h5: no such file; see '{place}b'") == "a.h5: no such file; see 'b'"


def test_a_file_may_end_in_ctrl_z(folder):
    write_text(Path("a.txt"), "a\x1a")
    assert contents(folder) == {"a.txt": b"a\x1a"}


@pytest.fixture
def hold(monkeypatch):
    """Opens a file as another program would. Other systems are made to refuse what Windows then refuses."""
    files = []

    def refusing(change):
        def changed(*paths, **options):
            if any(not file.closed and Path(file.name) in map(Path, paths) for file in files):
                raise PermissionError(errno.EACCES, "Access is denied")
            return change(*paths, **options)

        return changed

    def opened(name):
        files.append(Path(name).resolve().open("rb"))
        return files[-1]

    for name in () if IS_WINDOWS else ("rename", "replace", "unlink"):
        monkeypatch.setattr(os, name, refusing(getattr(os, name)))
    monkeypatch.setattr(time, "sleep", lambda _: None)
    yield opened
    for file in files:
        file.close()


def test_a_file_that_is_open_for_a_moment_is_waited_for(folder, hold, monkeypatch):
    write_text(Path("a.txt"), "old\n")
    file = hold("a.txt")
    monkeypatch.setattr(time, "sleep", lambda _: file.close())
    write_text(Path("a.txt"), "new\n")
    assert contents(folder) == {"a.txt": b"new\n"}


def test_a_file_that_stays_open_costs_no_work(folder, hold):
    write_text(Path("a.txt"), "old")
    write("a.new-1.txt", "the user's")
    hold("a.txt")
    with pytest.raises(TnetError, match="close it"):
        check_writable(Path("a.txt"))
    for text in ("new", "newer"):
        with pytest.raises(TnetError, match=r"saved beside it as a\.new-2\.txt$"):
            write_text(Path("a.txt"), text)
    assert contents(folder) == {"a.txt": b"old", "a.new-1.txt": b"the user's", "a.new-2.txt": b"newer"}


def test_an_open_file_keeps_a_pair_together(folder, hold):
    def write_pair(text):
        with replacing_together():
            write_text(Path("a"), text)
            write_text(Path("b"), text)

    write_pair("old")
    hold("b")
    with pytest.raises(TnetError, match=r"a\.new-1 and b\.new-1"):
        write_pair("new")
    assert contents(folder) == {"a": b"old", "b": b"old", "a.new-1": b"new", "b.new-1": b"new"}


def test_watching_a_run_does_not_end_it(command, folder, recipe, hold, monkeypatch):
    after_each_epoch(monkeypatch, lambda: hold("run/metrics.jsonl"))
    status, _, log = command("train", write_recipe(folder / "r.yaml", recipe), "--output", "run")
    assert status == 0 and "epoch 3 |" in log
    assert len(Path("run/metrics.new-1.jsonl").read_text().splitlines()) == 3


def test_a_run_is_locked_killed_and_resumed(command, refusal, folder, recipe):
    data, run = folder / "ŋ data", folder / "ŋ run"
    data.mkdir()
    words = [write_recipe(folder / "r.yaml", recipe), "schedule.epochs=4", "--device", "cpu"]
    words += [f"data.{part}={Path(f'{part}.h5').rename(data / f'{part}.h5')}" for part in ("train", "valid")]
    assert command("train", *words, "--output", "unbroken")[0] == 0
    # The run waits in its second epoch's line of the log.
    start = "import logging, sys, time; from tnet.cli.train import main; "
    start += "logging.getLogger('tnet.training.trainer').addFilter("
    start += (
        "lambda record: 'epoch 2 |' not in record.getMessage() or (print(flush=True), time.sleep(600))); "
    )
    with subprocess.Popen(
        [sys.executable, "-c", f"{start}main()", *words, "--output", run],
        env=os.environ | LEGACY,
        stdout=subprocess.PIPE,
    ) as child:
        try:
            assert child.stdout.readline()
            assert "is in use" in refusal("train", *words, "--output", run, "--resume")
        finally:
            child.kill()
    status, _, log = command("train", *words, "--output", run, "--resume")
    assert status == 0 and "resuming" in log and outcome(run) == outcome(folder / "unbroken")


def test_ctrl_break_saves_a_run_as_termination_does(command, folder, recipe, monkeypatch):
    number = signal.SIGBREAK if IS_WINDOWS else signal.SIGTERM
    after_each_epoch(monkeypatch, lambda: signal.raise_signal(number))
    with pytest.raises(SystemExit, match=str(128 + number)):
        command("train", write_recipe(folder / "r.yaml", recipe), "--output", "run")
    assert len(outcome(folder / "run")[0]) == 1
