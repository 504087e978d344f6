"""tnet-align, as its users call it."""

import json
import os
import re
import shutil
from pathlib import Path
from types import SimpleNamespace

import h5py
import numpy as np
import pytest
import soundfile

import tnet
from tests.alignment.corpora import LEXICON, errors, scores, sentences, spoken, tier, write_corpus
from tests.devices import open_ops
from tests.helpers import ROOT
from tests.sounds import packed, record, spelt
from tnet.alignment.quality import Status
from tnet.cli import align
from tnet.formats.annotations import textgrid

SAID = sentences(24)


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """One run for all tests. The last transcript is of other words."""
    root = tmp_path_factory.mktemp("alignment")
    truth = write_corpus(root / "corpus", [*SAID, "bad cab ace bed"], [*SAID, "ebec deca cad dab"])
    (root / "lexicon.txt").write_text(LEXICON)
    flags = ["--lexicon", str(root / "lexicon.txt"), "--device", "cpu"]
    assert align.main([str(root / "corpus"), str(root / "grids"), *flags]) == 0
    return SimpleNamespace(
        corpus=root / "corpus",
        grids=root / "grids",
        model=root / "grids/aligner.h5",
        flags=flags,
        truth=truth,
    )


@pytest.fixture
def aligned(trained, command, folder):
    """Aligns with the trained model into `out`, and gives the scores."""

    def run(source="new", *flags):
        status, _, log = command("align", source, "out", "--model", trained.model, *flags)
        assert status == 0 and "epoch" not in log, log
        return scores("out")

    return run


def test_boundaries_are_the_true_times(trained):
    found = np.concatenate([errors(trained.grids / f"{at}.TextGrid", trained.truth[at]) for at in range(24)])
    assert np.abs(found).mean() < 7 and abs(found.mean()) < 3  # half a window would be 12.5
    statuses = [status for _, status in scores(trained.grids).values()]
    assert statuses.count("ok") == 24 and scores(trained.grids)["24"][1] == Status.MISMATCH


def test_the_ctm_files_say_what_the_textgrids_do(trained):
    for name in ("words", "phones"):
        lines = [line.split() for line in (trained.grids / f"{name}.ctm").read_text().splitlines()]
        found = [
            (float(line[2]), float(line[2]) + float(line[3]), line[4]) for line in lines if line[0] == "3"
        ]
        expected = tier(trained.grids / "3.TextGrid", name)
        assert [each[2] for each in found] == [each.label for each in expected]
        np.testing.assert_allclose([each[:2] for each in found], [each[:2] for each in expected], atol=1e-3)
    assert [each.label for each in tier(trained.grids / "3.TextGrid", "words")] == SAID[3].split()


def test_the_report_starts_with_the_least_trusted(trained):
    page = (trained.grids / "report.html").read_text()
    shown = re.findall(r"<h2>(\d+)<span>score ([\d.]+)", page)
    assert shown[0][0] == "24" and [score for _, score in shown] == sorted(score for _, score in shown)
    assert page.count("<audio") == page.count("<image") == len(shown) >= 10


def test_the_output_serves_as_labels(trained, command, folder):
    data = packed(command, trained.corpus, "--labels", trained.grids)
    assert data.classes == [*"ABCDE", "sil"]
    labels, (start, end) = dict(data.each("labels"))["0"], trained.truth[0][0]
    assert data.classes[labels[round(50 * (start + end))]] == SAID[0][0].upper()


def test_wrong_transcripts_are_named_and_score_lowest(aligned):
    said, other = sentences(2, 8, seed=5)
    written = [said, other, " ".join(said.split()[:3]), f"{said} {other}", " ".join([said] * 9), "", None]
    write_corpus(Path("new"), [said] * len(written), written)
    found = aligned()
    assert [status for _, status in found.values()] == [
        Status[name] for name in ("OK", "MISMATCH", "PARTIAL", "EXCESS", "EXCESS", "EMPTY", "MISSING")
    ]
    assert found["0"][0] > 0.7 and max(score for name, (score, _) in found.items() if name != "0") < 0.4
    assert (
        max(each.end - each.start for each in tier("out/2.TextGrid", "words")) < 0.7
    )  # none swallows the rest


def test_the_words_stay_as_written_and_missing_ones_are_aligned_and_counted(aligned):
    (truth,) = write_corpus(Path("new"), ["bad eced cab eced"], ['Bad, "Eced" CAB eced.'])
    name = "=&b" if os.name == "nt" else "=<b>"
    Path("new/0.wav").rename(f"new/{name}.wav"), Path("new/0.txt").rename(f"new/{name}.txt")
    assert aligned()[f"'{name}"][1] == "ok"
    words = tier(f"out/{name}.TextGrid", "words")
    assert [each.label for each in words] == ["Bad,", '"Eced"', "CAB", "eced."]
    np.testing.assert_allclose([each.start for each in words], truth[[0, 3, 7, 10], 0], atol=0.04)
    assert Path("out/missing-words.txt").read_text() == "eced 2\n"
    assert name not in Path("out/report.html").read_text()


def test_a_further_lexicon_gives_pronunciations_to_choose_among(aligned):
    write_corpus(Path("new"), ["bad ace cab ebec"], ["bad one cab one"])
    Path("more.dict").write_text("ONE A C E\nONE(2) E B E C\n")
    aligned("new", "--lexicon", "more.dict")
    assert "".join(each.label for each in tier("out/0.TextGrid")) == "BADACECABEBEC"


def test_a_long_recording_at_an_odd_rate_does_not_drift_and_ends_within_the_sound(aligned):
    (text,) = sentences(1, 120, seed=3)
    samples, times = spoken(text, 22_050)
    samples = samples[: round(times[-1, 1] * 22_050)]
    record("talk.wav", samples, 22_050)
    Path("talk.txt").write_text(text)
    assert len(samples) > 45 * 22_050 and aligned("talk.wav")["talk"][1] == "ok"
    found = errors("out/talk.TextGrid", times)
    assert np.abs(found).mean() < 7 and abs(found[-100:].mean()) < 4
    intervals = textgrid.read_tiers(Path("out/talk.TextGrid"))["phones"]
    assert all(each.start < each.end for each in intervals)
    assert 0 <= len(samples) / 22_050 - intervals[-1].end < 1e-5


def test_a_manifest_gives_channels_and_segments_on_one_clock(aligned, command):
    (left, _), (right, times) = spoken("bad cab"), spoken("ace deca", seed=1)
    sides = np.random.default_rng(0).normal(size=(48_000, 2)) / 50
    sides[: len(left), 0], sides[16_000 : 16_000 + len(right), 1] = left, right
    record("call.wav", sides)
    lines = [
        {"channel_selector": 0, "offset": 0, "text": "bad cab"},
        {"channel_selector": 1, "offset": 1, "text": "ace deca"},
    ]
    common = {"audio_filepath": "call.wav", "duration": 2}
    Path("list.json").write_text("".join(json.dumps(common | each) + "\n" for each in lines))
    found = aligned("list.json")
    assert [status for _, status in found.values()] == ["ok", "ok"]
    assert [path.name for path in Path("out").glob("*.TextGrid")] == ["call.TextGrid"]
    phones = [interval[:2] for interval in tier("out/call.TextGrid", "channel 2 - phones")]
    assert np.abs(phones - (1 + times)).mean() < 0.01
    lines = [line.split() for line in Path("out/words.ctm").read_text().splitlines()]
    assert [(*line[:2], line[4]) for line in lines] == [
        ("call", "1", "bad"),
        ("call", "1", "cab"),
        ("call", "2", "ace"),
        ("call", "2", "deca"),
    ]
    assert float(lines[2][2]) == pytest.approx(phones[0][0], abs=1e-3)
    for labels in ("out", "out/phones.ctm"):  # each channel gets its own labels back
        data = packed(command, "list.json", "--labels", labels, "--gaps", "_")
        heard = [re.sub(r"(.)\1*", r"\1", text).replace("_", "") for text in spelt(data).values()]
        assert heard == ["BADCAB", "ACEDECA"]


def test_recordings_without_sound_do_not_end_the_run(aligned):
    write_corpus(Path("new"), ["bad cab"] * 4)
    for index, samples in enumerate((np.zeros(0), np.zeros(50), np.zeros(32_000))):
        soundfile.write(f"new/{index}.wav", samples, 16_000)
    found = [status for _, status in aligned().values()]
    assert found == [Status.EXCESS, Status.EXCESS, Status.SILENT, Status.OK]


def test_a_silent_channel_is_named(refusal, folder):
    samples, _ = spoken("bad cab")
    record("new/0.wav", np.stack([samples, 0 * samples], axis=1))
    Path("new/0.txt").write_text("bad cab")
    assert "channel 2 is always silent" in refusal("align", "new", "out", "--channel", "2")


def test_an_output_inside_the_corpus_is_resumed_and_spares_a_folder_named_unfinished(
    trained, command, folder, monkeypatch
):
    def stop(*_):
        raise KeyboardInterrupt

    write_corpus(Path("new/unfinished"), ["bad cab"])
    arguments = "align", "new", "new/grids", "--model", trained.model
    with monkeypatch.context() as patch:
        patch.setattr("tnet.alignment.report.render", stop)
        assert command(*arguments)[0] == 130
    assert command(*arguments, "--resume")[0] == 0
    assert [word.label for word in tier("new/grids/unfinished/0.TextGrid", "words")] == ["bad", "cab"]
    assert not Path("new/grids/.unfinished").exists()


def test_bad_recordings_are_named_together_or_skipped(trained, aligned, refusal):
    write_corpus(Path("new"), ["bad cab"] * 3)
    Path("new/0.wav").write_bytes(b""), Path("new/2.wav").write_text("no sound")
    message = refusal("align", "new", "out", "--model", trained.model)
    assert "0.wav" in message and "2.wav" in message and not Path("out").exists()
    assert list(aligned("new", "--skip-unreadable")) == ["1"]


def test_python_trains_aligns_and_writes_what_the_command_does(trained, folder):
    corpus = tnet.read_corpus(trained.corpus)
    aligner = tnet.train_aligner(corpus, lexicon=trained.flags[1], device="cpu")
    found = aligner.align(corpus)
    for output in ("textgrid:grids", "grids/words.ctm", "grids/scores.csv"):
        tnet.write(found, output)
    assert len(contents("grids")) == 27 and contents("grids").items() <= contents(trained.grids).items()
    aligner.save("aligner.h5")
    (again,) = tnet.load_aligner("aligner.h5", device="cpu").align(corpus.utterances[0])
    assert again.status == "ok" and [word.label for word in again.tiers["words"]] == SAID[0].split()


def test_an_aligner_of_format_version_1_still_aligns(command, folder):
    (truth,) = write_corpus(Path("new"), ["bed ace cad"])
    assert command("align", "new", "out", "--model", ROOT / "tests/stored/aligner_v1.h5")[0] == 0
    assert scores("out")["0"][1] == "ok" and np.abs(errors("out/0.TextGrid", truth)).mean() < 10


def test_a_gpu_gives_the_same_times(aligned, monkeypatch):
    write_corpus(Path("new"), ["bad"])
    aligned()
    Path("out").rename("cpu")
    monkeypatch.setattr("tnet.api.aligning.open_device", lambda *_: open_ops("host"))
    aligned()
    expected = [each[:2] for each in tier("cpu/0.TextGrid")]
    assert np.abs(errors("out/0.TextGrid", expected)).max() < 1.5


def contents(folder):
    return {each.name: each.read_bytes() for each in Path(folder).iterdir() if each.suffix != ".h5"}


def test_a_run_that_is_stopped_again_and_again_ends_as_one_that_was_not(
    trained, command, folder, monkeypatch
):
    def stop(*_):
        raise KeyboardInterrupt

    arguments = trained.corpus, "grids", *trained.flags
    stages = ["training.checkpointer.Checkpointer.export", "alignment.report.render"]
    for stage, resumed in zip(stages, ([], ["--resume"]), strict=True):
        with monkeypatch.context() as patch:
            patch.setattr(f"tnet.{stage}", stop)
            status, _, log = command("align", *arguments, *resumed)
        assert status == 130 and ("flat start" in log) == ("epoch 1 " in log) == (not resumed)
    assert "add --resume" in command("align", *arguments)[2]
    assert "had other" in command("align", *arguments, "--resume", "--seed", 2)[2]
    assert command("align", *arguments, "--resume")[0] == 0
    assert contents("grids") == contents(trained.grids)
    assert "finished already" in command("align", *arguments, "--resume")[2]


def test_letters_are_the_phones_without_a_lexicon(command, folder):
    written = [each.replace("e", "e\u0301" if at % 2 else "\u00c9") for at, each in enumerate(SAID[:12])]
    truth = write_corpus(Path("corpus"), SAID[:12], written, rate=8000)
    assert command("align", "corpus", "out")[0] == 0
    for at in (0, 1):
        labels = [each.label for each in tier(f"out/{at}.TextGrid")]
        assert labels == list(SAID[at].replace(" ", "").replace("e", "\u00e9"))
        assert np.abs(errors(f"out/{at}.TextGrid", truth[at])).mean() < 10


def test_mistakes_get_one_message_and_leave_nothing(trained, refusal, folder):
    write_corpus(Path("new"), ["bad"]), write_corpus(Path("bare"), ["bad"], [None])
    write_corpus(Path("narrow"), ["bad"], rate=8000)
    Path("other.txt").write_text("one W AH N\n")
    shutil.copy(trained.model, "later.h5")
    with h5py.File("later.h5", "r+") as file:
        file["aligner"].attrs["version"] = 2
    for arguments, message in [
        (["bare"], "have no transcript"),
        (["new", "--lexicon", "other.txt"], "none of the transcripts' words"),
        (["new", "--model", trained.model, "--lexicon", "other.txt"], "knows few of these phones"),
        (["new", "--model", ROOT / "tests/stored/network_v1.h5"], "this is no aligner"),
        (["new", "--model", "later.h5"], "upgrade tnet"),
        (["narrow", "--model", trained.model], "needs 16000 Hz"),
    ]:
        assert message in refusal("align", arguments[0], "out", *arguments[1:])
        assert not Path("out").exists()
    Path("new/0.TextGrid").write_text("corrected by hand")
    assert "would overwrite the 0.TextGrid" in refusal("align", "new", "new", "--resume")
