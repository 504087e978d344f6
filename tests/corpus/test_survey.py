"""Bad recordings among good ones, and channels that must not be mixed."""

from pathlib import Path

import numpy as np
import pytest
import soundfile

from tests.sounds import noise, packed, read, record, write
from tnet.corpus import survey

pytestmark = pytest.mark.usefixtures("folder")


def spoil(name, change):
    record(f"in/{name}", noise(1))
    write(f"in/{name}", change(Path(f"in/{name}").read_bytes()))


@pytest.mark.parametrize("bad", ["b.flac e.flac", "b.flac c.wav d.mp3 e.flac"])
def test_one_run_names_all_bad_files_or_goes_on_without_them(command, refusal, bad):
    record("in/a.wav")
    for name in bad.split():
        # Only decoding shows the damage in the FLAC files.
        spoil(name, lambda data, name=name: data[:9000] + bytes(99) + data[9099:] if "flac" in name else b"")
    message = refusal("pack", "in", "out.h5")
    status, _, log = command("pack", "in", "out.h5", "--skip-unreadable")
    assert all(f"in/{name}: " in text for name in bad.split() for text in (message, log))
    assert "--skip-unreadable" in message and status == 0 and read().names == ["a"]


def test_a_cut_flac_shows_before_any_features_are_computed(command):
    record("in/a.wav")
    spoil("b.flac", lambda data: data[:-900])
    status, _, log = command("pack", "in", "out.h5")
    assert status == 1 and "in/b.flac" in log and "features:" not in log


def test_a_stray_narrow_file_lowers_no_other(command, refusal):
    for name, rate in {"a": 16_000, "b": 16_000, "c": 16_000, "d": 8000, "e": 8000}.items():
        record(f"in/{name}.wav", noise(0.1), rate)
    assert "in/d.wav, in/e.wav: sound at 8000 Hz" in refusal("pack", "in", "out.h5")
    record("in/c.wav", noise(0.1), 8000)
    assert packed(command, "in").audio.sample_frequency == 8000


@pytest.mark.parametrize("rate", [1, 2_000_003])
def test_an_absurd_rate_is_refused(refusal, rate):
    record("a.wav", noise(0.1), rate)
    assert f"sample rate of {rate} Hz" in refusal("pack", "a.wav", "out.h5")


def test_two_voices_on_two_channels_are_mixed_only_on_request(command, refusal):
    low, high = (np.sin(np.arange(16_000) * step) / 4 for step in (0.2, 0.9))
    turns = np.repeat([[1, 0.01], [0.01, 1]], 8000, axis=0) * noise()[:, None] / 2**15
    for call in np.stack([low, high / 3], 1), turns:
        record("call.wav", call)
        assert "--channel 1 and --channel 2" in refusal("pack", "call.wav", "out.h5")
        assert len(packed(command, "call.wav", "--channel", "mean").features) == 98
    for other in np.roll(noise(), 40), noise() * 0, noise(seed=1) // 100:  # a far or a dead microphone
        record("room.wav", np.stack([noise(), other], 1))
        assert len(packed(command, "room.wav").features) == 98


def test_after_a_bad_header_only_what_may_hide_damage_is_opened_again(refusal, monkeypatch):
    for name, samples, subtype in [("plain", 0.1, "PCM_16"), ("hidden", np.nan, "FLOAT")]:
        soundfile.write(f"{name}.wav", np.full(4000, samples), 16000, subtype)
    Path("empty.wav").touch()
    names, opened = [], survey.opened
    monkeypatch.setattr(survey, "opened", lambda sound: names.append(str(sound.source)) or opened(sound))
    message = refusal("pack", ".", "out.h5")
    assert "2 utterance(s) cannot be read" in message and "empty.wav" in message and "hidden.wav" in message
    assert names.count("plain.wav") == 1
