"""Tiny corpora in the layouts of the published ones, and other folders."""

import pytest

import tnet
from tests.sounds import noise, packed, record, write

pytestmark = pytest.mark.usefixtures("folder")

FLEURS = "7\t{}.wav\tGo on.\tgo on\tg o | o n |\t1600\tFEMALE\n"
VOICE = "client_id\tpath\tsentence_id\tsentence\tsentence_domain\tup_votes\tlocale\tsegment\n"
#: The files, with None for a sound; the input; and each utterance's speaker and text.
CORPORA = {
    "LibriSpeech": (
        {
            "dev-clean/19/198/19-198-0000.flac": None,
            "dev-clean/19/198/19-198.trans.txt": "19-198-0000 ONE",
            "dev-clean/19/227/19-227-0000.flac": None,
            "dev-clean/19/227/19-227.trans.txt": "19-227-0000 TWO",
            "SPEAKERS.TXT": "; readers",
        },
        "",
        [("19", "ONE"), ("19", "TWO")],
    ),
    "Common Voice": (
        {"clips/a.mp3": None, "clips/b.mp3": None, "train.tsv": VOICE + 'x\tb.mp3\tf0\t"Go\t\t2\ten\t\n'},
        "train.tsv",
        [("x", '"Go')],
    ),
    **{
        f"LJSpeech {source}": (
            {
                "wavs/LJ001-0001.wav": None,
                "wavs/LJ001-0002.wav": None,
                "metadata.csv": 'LJ001-0001|"It was in 14,|"It was in fourteen,\n'
                "LJ001-0002|Yes; so.|Yes; so.\n",
            },
            source,
            [(None, '"It was in fourteen,'), (None, "Yes; so.")],
        )
        for source in ("", "metadata.csv")
    },
    "VCTK": (
        {
            "wav48_silence_trimmed/p225/p225_001_mic1.flac": None,
            "wav48_silence_trimmed/p225/p225_001_mic2.flac": None,
            "wav48_silence_trimmed/s5/s5_001_mic1.flac": None,
            "wav48_silence_trimmed/log.txt": "trimmed",
            "txt/p225/p225_001.txt": "One.",
            "txt/s5/s5_001.txt": "Two.",
        },
        "",
        [("p225", "One."), ("p225", "One."), ("s5", "Two.")],
    ),
    "TIMIT": (
        {
            "TRAIN/DR1/FCJF0/SA1.WAV": None,
            "TRAIN/DR1/FCJF0/SA1.WAV.wav": None,
            "TRAIN/DR1/FCJF0/SA1.TXT": "0 1600 She had.",
            "TRAIN/DR2/MDAB0/SA1.WAV": None,
            "TRAIN/DR2/MDAB0/SA1.TXT": "0 1600 He had.",
        },
        "TRAIN",
        [("FCJF0", "She had."), ("MDAB0", "He had.")],
    ),
    "FLEURS": (
        {
            "audio/dev/11.wav": None,
            "audio/dev/12.wav": None,
            "dev.tsv": FLEURS.format(11) + FLEURS.format(12),
        },
        "dev.tsv",
        [(None, "go on")] * 2,
    ),
    "Hugging Face": (
        {
            "test/1.mp3": None,
            "test/metadata.jsonl": '{"file_name": "1.mp3", "sentence": "two", "speaker_id": 2}',
            "train/1.wav": None,
            "train/metadata.csv": "file_name,transcription,speaker_id\n1.wav,one,1",
        },
        "",
        [("2", "two"), ("1", "one")],
    ),
}


def make(files):
    for name, content in files.items() if isinstance(files, dict) else dict.fromkeys(files.split()).items():
        if content is None:
            record(f"in/{name}", noise(0.1), **{"format": "NIST"} if name.endswith(".WAV") else {})
        else:
            write(f"in/{name}", content)


@pytest.mark.parametrize("corpus", CORPORA)
def test_a_published_corpus_packs_with_no_flag(command, corpus):
    files, source, expected = CORPORA[corpus]
    make(files)
    data = packed(command, f"in/{source}")
    assert [(item.speaker, item.text) for item in data.utterances] == expected


@pytest.mark.parametrize("corpus", ["Common Voice", "FLEURS"])
def test_the_tables_of_a_folder_are_not_passed_over(refusal, corpus):
    make(CORPORA[corpus][0])
    assert f"{CORPORA[corpus][1]!r} would not be used" in refusal("pack", "in", "out.h5")


def test_timit_s_phones(command):
    phones = dict.fromkeys(["TRAIN/DR1/FCJF0/SA1.PHN", "TRAIN/DR2/MDAB0/SA1.PHN"], "0 800 h#\n800 1600 sh")
    make(CORPORA["TIMIT"][0] | phones)
    data = packed(command, "in/TRAIN", "--labels", "in/TRAIN")
    assert (data.classes, data.transcripts) == (["h#", "sh"], ["She had.", "He had."])


def test_speech_commands(command):
    make("no/0a_nohash_0.wav yes/0a_nohash_0.wav yes/1b_nohash_0.wav _background_noise_/pink.wav")
    write("in/testing_list.txt", "no/0a_nohash_0.wav\nyes/0a_nohash_0.wav\n")
    for source, speakers in ("in", ["0a", "0a", "1b"]), ("in/testing_list.txt", ["0a", "0a"]):
        data = packed(command, source, "--utterance-labels", "folders")
        assert (data.classes, data.speakers) == (["no", "yes"], speakers)


def test_splits_are_no_classes_and_no_part_of_a_speaker(command, refusal):
    make("train/cat/1.wav train/dog/1.wav test/cat/1.wav")
    data = packed(command, "in", "--utterance-labels", "folders", "--speakers", "folders")
    assert (data.classes, data.speakers) == (["cat", "dog"], ["cat", "cat", "dog"])
    make("extra/1.wav")
    assert "test, train seem to be parts" in refusal("pack", "in", "out.h5", "--utterance-labels", "folders")


def test_only_a_file_of_the_same_name_and_length_is_a_copy(command, refusal):
    make("cat/1.wav cat/1.mp3 owl/1.mp3 wav/2.wav mp3/2.mp3")
    assert packed(command, "in").names == ["cat/1", "owl/1", "wav/2"]
    record("in/cat/1.mp3", noise(1))
    assert "are both named 'cat/1'" in refusal("pack", "in", "out.h5")


def test_segments_count_without_a_wav_scp_and_are_never_passed_over(command):
    make({"day/talk.wav": None, "day/segments": "x talk 0 0.05\ny talk 0.05 0.1", "day/utt2spk": "y ida"})
    data = packed(command, "in/day")
    assert (data.names, data.recordings, data.speakers) == (["x", "y"], ["talk", "talk"], ["", "ida"])
    again = packed(command, "out.h5", "--text", "in/day/segments", target="again.h5")
    assert (again.recordings, again.speakers) == (data.recordings, data.speakers)
    with pytest.raises(tnet.TnetError, match="segments would not be used"):
        tnet.read_corpus("in")
