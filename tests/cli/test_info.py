"""tnet-info on whatever tnet-pack reads."""

import json
from pathlib import Path

import numpy as np
import pytest

from tests.helpers import layer, make_network, write_archive
from tests.htk_files import write_htk
from tests.sounds import PIPED, record, voice
from tnet.formats.networks import FORMATS, write_network


@pytest.fixture
def facts(command, folder):
    def run(*arguments):
        status, text, log = command("info", *arguments, "--json")
        assert status == 0 and command("info", *arguments)[1].startswith("kind: "), log
        return json.loads(text)

    return run


@pytest.mark.parametrize("name", ["u.fea", "list.scp", "u.npz", "ark:u.ark", "other.h5"])
def test_features_are_described_as_their_archive_is(facts, command, name):
    features = np.ones((60, 3), np.float32)
    write_htk("u.fea", features)
    np.savez("u.npz", a=features, b=features[:7])
    write_archive("other.h5", a=features, b=features[:9])
    Path("list.scp").write_text("a=u.fea[0,9]\nb=u.fea[10,14]\n")
    Path("u.ark").write_text("a [\n1 2\n3 4 ]\n")
    assert command("pack", name, "packed.h5")[0] == 0
    given, packed = facts(name), facts("packed.h5")
    assert given.pop("kind") == "features" and given.items() <= packed.items() and given["frames"]


def test_sound_is_described_by_its_length_rates_and_speakers(facts):
    record("a.wav", voice(1))
    Path("data").mkdir()
    for name, lines in {
        "wav.scp": PIPED.format("a.wav"),
        "segments": "one a 0 0.25\ntwo a 0.5 -1\n",
        "utt2spk": "one anna\ntwo ben\n",
    }.items():
        Path("data", name).write_text(lines)
    sound = {"kind": "audio", "sample_rates": [16000], "channels": [1]}
    assert facts("a.wav") == sound | {"utterances": 1, "seconds": 1, "speakers": None}
    assert facts("data", "--allow-commands") == sound | {"utterances": 2, "seconds": 0.75, "speakers": 2}


@pytest.mark.parametrize("first", ["one", "<s>", "[noise]", "\ufeffone"])
def test_a_text_is_counted(facts, first):
    Path("words.txt").write_text(f"{first} two two\r\n\r\nthree\r\n", "utf-8")
    assert facts("words.txt") == {"kind": "text", "lines": 2, "words": 4, "vocabulary": 5}


@pytest.mark.parametrize("kind", sorted(set(FORMATS) - {"onnx", "sherpa-onnx"}))
def test_a_network_is_known_whatever_its_name(facts, kind):
    write_network(make_network(4, [layer("linear", units=3)]), Path("net.txt"), kind)
    assert facts("net.txt")["kind"] == "network"
