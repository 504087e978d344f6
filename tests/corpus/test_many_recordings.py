"""Many short recordings, which worker processes read."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import soundfile

from tests.helpers import ROOT
from tests.sounds import noise, packed, read, record, write

pytestmark = pytest.mark.usefixtures("folder")


@pytest.fixture
def clips(monkeypatch):
    monkeypatch.setattr("tnet.corpus.extractor.thread_count", lambda: 2)
    for index, seconds in enumerate([0.5, 0.01, 1, 0.25, 0.75]):
        record(f"clips/{index}.wav", noise(seconds, index))


def test_segments_and_speakers_give_the_same_archive(command, clips, monkeypatch):
    write("data/wav.scp", "".join(f"r{index} clips/{index}.wav\n" for index in (0, 2, 4)))
    write("data/segments", "a r2 0.5 0.9\nb r0 0 0.3\nc r2 0 0.6\nd r4 0.1 0.7\n")
    write("data/utt2spk", "a x\nb y\nc y\nd x\n")
    wanted = packed(command, "data", "--normalize", "speaker")
    monkeypatch.setattr("tnet.corpus.extractor.MANY_SOURCES", 2)
    monkeypatch.delattr("tnet.speech.filterbank.feature_blocks")  # so that only another process can do it
    found = packed(command, "data", "--normalize", "speaker")
    assert found.names == wanted.names and np.array_equal(found.offsets, wanted.offsets)
    np.testing.assert_array_equal(found.features, wanted.features)


def test_every_recording_that_only_decoding_shows_to_be_bad_is_named(refusal, clips, monkeypatch):
    monkeypatch.setattr("tnet.corpus.extractor.MANY_SOURCES", 2)
    for name in ("2", "4"):
        soundfile.write(f"clips/{name}.wav", np.full(4000, np.nan), 16000, "FLOAT")
    message = refusal("pack", "clips", "out.h5")
    assert "2 utterance(s) cannot be read" in message and "2.wav" in message and "4.wav" in message


def test_a_script_needs_no_guard_and_runs_once(command, clips, monkeypatch):
    script = """import tnet, tnet.corpus.extractor as extractor
extractor.MANY_SOURCES, extractor.thread_count = 2, lambda: 2
print("once")
tnet.pack("own.h5", tnet.read_corpus("clips"))
"""
    Path("script.py").write_text(script)
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    assert subprocess.check_output([sys.executable, "script.py"], text=True).split() == ["once"]
    np.testing.assert_array_equal(read("own.h5").features, packed(command, "clips").features)
