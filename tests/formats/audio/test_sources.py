"""Data directories, wave archives, pipes, compressed sound and channels."""

import re
from pathlib import Path

import av
import numpy as np
import pytest
import soundfile

import tnet
from tests.sounds import PIPED, model_for, noise, packed, read, record, voice, write
from tnet.formats.audio.sources import AudioBytes, AudioFile
from tnet.speech import audio

pytestmark = pytest.mark.usefixtures("folder")


def features(command, samples, rate=16_000, **how):
    record("expected.wav", samples, rate, **how)
    return packed(command, "expected.wav", target="expected.h5").features


def encoded(name, codec, samples, rate=16_000, title=None, **options):
    with av.open(name, "w", container_options=options) as container:
        container.metadata.update({"title": title} if title else {})
        stream = container.add_stream(codec, rate, {"abr": "1"} if "mp3" in codec else {}, layout="mono")
        frame = av.AudioFrame.from_ndarray(samples[None], "s16", "mono")
        frame.sample_rate, frame.pts = rate, 0
        container.mux([*stream.encode(frame), *stream.encode(None)])
    return Path(name).read_bytes()


def seconds_in(content):
    with AudioBytes(content).opened() as reader:
        return sum(map(len, reader.whole())) / reader.header.sample_rate


def without_length(flac):
    return flac[:12] + bytes(6) + flac[18:21] + bytes([flac[21] & 0xF0]) + bytes(20) + flac[42:]


@pytest.mark.parametrize("source", ["data", "data/wav.scp"])
@pytest.mark.posix
def test_a_data_directory_gives_its_segments_and_speakers(command, source):
    one, two = noise(1, 1), noise(0.5, 2)
    record("sound/one.wav", one)
    record("sound/two.flac", two)
    write("data/wav.scp", "one sound/one.wav\ntwo echo >> runs; cat sound/two.flac |")
    write("data/segments", "\ufeffa1 one 0.5 -1\r\na2 two 0 .2\r\n\r\nb1\tone\t0.1\t0.7\r\nb2 two 0.25 0.6")
    write("data/utt2spk", "a1 a\na2 a\nb1 b\nb2 b")
    data = packed(command, source, "--allow-commands")
    assert data.names == ["a1", "a2", "b1", "b2"] and data.speakers == list("aabb")
    assert Path("runs").read_text() == "\n"
    for (_, got), cut in zip(
        data.each(), (one[8000:], two[:3200], one[1600:11_200], two[4000:]), strict=True
    ):
        np.testing.assert_array_equal(got, features(command, cut))
    model_for(data)
    assert command("forward", "net.h5", source, "y.h5", "--allow-commands")[0] == 0
    assert read("y.h5").names == data.names and np.array_equal(read("y.h5").offsets, data.offsets)


def test_a_data_directory_that_holds_recordings_is_read_by_its_list(command):
    record("corpus/test/ann/u.wav", noise(0.1))
    record("corpus/test/withdrawn.wav", noise(0.1))
    write("corpus/test/wav.scp", "key test/ann/u.wav")
    write("corpus/test/utt2spk", "key bo")
    data = packed(command, "corpus/test", "--normalize=speaker")
    assert (data.names, data.speakers) == (["key"], ["bo"])


@pytest.mark.parametrize(
    ("segments", "message"),
    [
        ("u a 0 1.6", "a.wav: utterance 'u': the sound ends at 1.00 s"),
        ("u a 2 -1", "the sound ends at 1.00 s"),
        ("u a 0.5 0.2", "line 1: .* not its duration"),
        ("u b 0 1", "line 1: 'b' is not in data/wav.scp"),
        ("u a 0 1\nu a 0 1", "line 2: 'u' is also on line 1"),
        ("u a 0 inf", "line 1: .* is no segment"),
        ("u a 0 1 1", "there is no channel 2"),
        ("", "segments: the file is empty"),
    ],
)
def test_bad_segments_are_named(refusal, segments, message):
    record("a.wav", noise())
    write("data/wav.scp", "a a.wav")
    write("data/segments", segments)
    assert re.search(message, refusal("pack", "data", "out.h5"))


@pytest.mark.parametrize("source", ["wav.scp", "list", "scp:wav.scp", "ark:sound.ark"])
def test_wave_archives(command, refusal, source):
    archive, lines = b"", ""
    for seed, key in enumerate("ab"):
        record(f"in/{key}.wav", noise(0.3 - seed / 10, seed))
        lines += f"{key} sound.ark:{len(archive) + 2}\n"
        archive += f"{key} ".encode() + Path(f"in/{key}.wav").read_bytes()
    write("wav.scp", lines)
    write("list", lines)
    write("sound.ark", archive)
    data = packed(command, source)
    assert data.names == ["a", "b"] and np.array_equal(data.features, packed(command, "in").features)
    write("sound.ark", archive[:-100])
    assert "the archive ends before" in refusal("pack", source, "out.h5")


@pytest.mark.parametrize(
    ("name", "how"), [("a.mp3", {}), ("a.ogg", {}), ("a.opus", {"format": "OGG", "subtype": "OPUS"})]
)
def test_compressed_sound_in_folders_pipes_and_segments(command, refusal, monkeypatch, name, how):
    monkeypatch.setattr(audio, "BLOCK_SAMPLES", 3000)
    record(f"in/{name}", voice(3) / 4, **how)
    with AudioFile(Path(f"in/{name}")).opened() as reader:
        decoded = np.concatenate(list(reader.blocks()))[:, 0]
    peer = soundfile.read(f"in/{name}")[0]
    assert len(decoded) == len(peer) and np.corrcoef(decoded, peer)[0, 1] > 0.99
    write("data/wav.scp", PIPED.format(f"in/{name}"))
    for source in ("in", "data", "scp:data/wav.scp"):
        got = packed(command, source, "--allow-commands").features
        np.testing.assert_allclose(got, features(command, decoded, subtype="FLOAT"), atol=1e-3)
    write("data/segments", "u a 0.5 -1\nv a 0.25 0.75")
    expected = [features(command, cut, subtype="FLOAT") for cut in (decoded[8000:], decoded[4000:12_000])]
    got = packed(command, "data", "--allow-commands").features
    np.testing.assert_allclose(got, np.vstack(expected), atol=1e-3)
    write(f"in/{name}", Path(f"in/{name}").read_bytes()[:-900])
    assert "intact" in refusal("pack", "in", "out.h5")


@pytest.mark.parametrize(
    ("name", "spoil"),
    [
        ("a.wav", lambda data: data[:40] + bytes(4) + data[44:]),
        ("a.wav", lambda data: data[:4] + bytes(4) + data[8:]),
        ("a.wav", lambda data: data[:4] + bytes(4) + data[8:36] + b"JUNK\1\0\0\0..data\0\0\0\0" + data[44:]),
        ("a.flac", without_length),
    ],
)
def test_a_header_without_a_length(command, name, spoil):
    record(name, noise())
    write(name, spoil(Path(name).read_bytes()))
    np.testing.assert_array_equal(packed(command, name).features, features(command, noise()))
    write("data/wav.scp", PIPED.format(name))
    write("data/segments", "u a 0.5 -1")
    got = packed(command, "data", "--allow-commands").features
    np.testing.assert_array_equal(got, features(command, noise()[8000:]))


@pytest.mark.parametrize(("name", "codec"), [("a.m4a", "aac"), ("a.webm", "libopus"), ("a.mkv", "flac")])
def test_other_containers_are_read_whole_or_refused(refusal, name, codec):
    encoded(name, codec, noise(3))
    (utterance,) = tnet.read_corpus(name)
    assert (utterance.recording.sample_rate, utterance.duration) == (16_000, pytest.approx(3, abs=0.07))
    tnet.pack("whole.h5", tnet.read_corpus(name))
    assert len(read("whole.h5").features) == pytest.approx(298, abs=7)
    write(name, Path(name).read_bytes()[: Path(name).stat().st_size // 2])
    assert "intact" in refusal("pack", name, "out.h5")


@pytest.mark.parametrize("container", ["WAV", "RF64", "W64", "AU", "AIFF", "CAF"])
def test_a_cut_file_is_refused_in_every_container(command, refusal, container):
    record("a.wav", noise(), format=container)
    assert len(packed(command, "a.wav").features) == 98
    write("a.wav", Path("a.wav").read_bytes()[:-4000])
    assert "ends before its header says" in refusal("pack", "a.wav", "out.h5")


def test_an_mp3_without_a_length_tag_is_read_to_its_end():
    encoded("a.mp3", "libmp3lame", np.r_[noise(0.5), noise(3.5) * 0], write_xing="0")
    assert AudioFile(Path("a.mp3")).duration() == pytest.approx(4, abs=0.15)


@pytest.mark.parametrize(
    ("name", "codec", "options"),
    [
        ("a.flac", "flac", {}),
        ("a.mp3", "libmp3lame", {}),
        ("a.mp3", "libmp3lame", {"write_xing": "0"}),
        ("a.opus", "libopus", {}),
        ("a.aac", "aac", {}),
        ("a.m4a", "aac", {"movflags": "faststart"}),
        ("a.webm", "libopus", {"live": "1"}),
    ],
)
def test_tags_are_no_damage_but_cuts_and_holes_are(name, codec, options):
    data = encoded(name, codec, noise(3), **options)
    for intact in data, data + b"TAGInterview".ljust(128, b"\0"):
        assert seconds_in(intact) == pytest.approx(3, abs=0.15)
    half = len(data) // 2
    for spoilt in data[: half + 1], data[:half] + bytes(900) + data[half + 900 :]:
        with pytest.raises(tnet.TnetError, match="intact"):
            seconds_in(spoilt)


@pytest.mark.parametrize(("name", "codec"), [("a.mp3", "libmp3lame"), ("a.opus", "libopus")])
def test_joined_files_are_read_whole(name, codec):
    parts = [encoded(name, codec, noise(1.5), rate) for rate in (24_000, 16_000)]
    padding = np.array([seconds_in(part) for part in parts]) - [1, 1.5]  # which the encoder leaves in
    assert np.all((padding >= 0) & (padding < 576 / np.array([24_000, 16_000])))  # less than a frame of MP3
    assert seconds_in(b"".join(parts)) == pytest.approx(2.5 + padding.sum(), abs=0.001)


@pytest.mark.parametrize(("name", "codec"), [("a.m4a", "aac"), ("a.webm", "libopus"), ("a.opus", "libopus")])
def test_a_title_in_an_old_encoding_is_no_obstacle(name, codec):
    data = encoded(name, codec, noise(1), title="Ho\udcf8ice")
    assert b"Ho\xf8ice" in data and seconds_in(data) == pytest.approx(1, abs=0.1)


def test_sound_in_an_unknown_codec_is_refused():
    data = encoded("a.webm", "libopus", noise(1), live="1")
    with pytest.raises(tnet.TnetError, match="no sound that can be read"):
        seconds_in(data.replace(b"A_OPUS", b"A_WHAT"))


def test_a_wav_header_may_promise_some_hundredths_too_much():
    record("a.wav", noise())
    assert seconds_in(Path("a.wav").read_bytes()[:-1600]) == 0.95


def test_tags_after_no_samples_are_not_sound():
    record("a.wav", noise(0))
    write("a.wav", Path("a.wav").read_bytes() + b"JUNK\0\4\0\0" + bytes(1024))
    assert AudioFile(Path("a.wav")).duration() == 0


def test_channels_are_chosen_and_never_cancel(command, refusal):
    left, right = noise(0.3, 1), noise(0.3, 2)
    record("a.wav", np.stack([left, right], 1))
    expected = [features(command, each) for each in (left, right)]
    np.testing.assert_array_equal(packed(command, "a.wav", "--channel", "2").features, expected[1])
    assert "there is no channel 3" in refusal("pack", "a.wav", "out.h5", "--channel", "3")
    assert "leave out --channel" in refusal("pack", "expected.h5", "out.h5", "--channel", "1")
    record("right.wav", right)
    write("data/wav.scp", "a-A a.wav\na-B a.wav\nb-B right.wav")
    write("data/reco2file_and_channel", "a-A a A\na-B a B\nb-B b B")
    np.testing.assert_array_equal(packed(command, "data").features, np.vstack([*expected, expected[1]]))
    record("a.wav", np.stack([left, right // 10 - left], 1))
    assert "the channels cancel" in refusal("pack", "a.wav", "out.h5")
    np.testing.assert_array_equal(packed(command, "a.wav", "--channel", "1").features, expected[0])
