"""Train the bundled streaming recogniser, and print its table in benchmarks/README.md.

The test recordings must be at 16 kHz. Every second test sentence is a command. The keywords are the words of
five letters or more that the training transcripts have at least 20 times. The words' true times come from
tnet's aligner. Set OMP_NUM_THREADS=1 for the speed on one core.
"""

import argparse
import json
import subprocess
import tempfile
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from itertools import cycle, islice
from pathlib import Path
from typing import Any

import numpy as np
import psutil
import sherpa_onnx
import soundfile

import tnet
from benchmarks.accuracy.conditions import RATE, write_conditions, write_noise
from benchmarks.commands import call, command_line
from benchmarks.tables import markdown
from tnet.formats.onnx.sherpa import USUAL_FEATURES
from tnet.inference.scoring.error_rates import ErrorCounts

_PIECE = RATE // 10
Row = tuple[str, str]


def _wrong(references: Sequence[str], hypotheses: Sequence[str]) -> str:
    total = ErrorCounts()
    for reference, hypothesis in zip(references, hypotheses, strict=True):
        total += ErrorCounts.of(reference, hypothesis, None)
    return f"{total.word_error_rate:.1%}"


class Trial:
    """Holds the test speech as clips, in each condition, and as one recording with its words' times."""

    def __init__(self, train: Path, test: Path, folder: Path) -> None:
        self.folder, self.clips = folder, tnet.read_corpus(test)
        sentences = [utterance.text or "" for utterance in tnet.read_corpus(train)]
        self.lm = folder / "sentences.txt"
        self.lm.write_text("\n".join(sentences), "utf-8")
        counts = Counter(" ".join(sentences).split())
        self.keywords = [word for word, count in counts.items() if len(word) >= 5 and count >= 20]
        self.conditions = write_conditions(test, folder)
        self.recording = self.conditions.pop("one recording") / "0.wav"
        self.samples, self.words, at = soundfile.read(self.recording, dtype="int16")[0], [], 0
        content = self.samples.tobytes()
        for clip in tnet.train_aligner(self.clips).align(self.clips):
            at = content.index(soundfile.read(clip.path, dtype="int16")[0].tobytes(), at)
            self.words += [word.shifted(at / 2 / RATE) for word in clip.tiers["words"] if word.label]
        self.text = " ".join(word.label for word in self.words)

    def on_files(self, model: tnet.Model) -> Iterator[Row]:
        for name, corpus in {"clips": self.clips, **self.conditions}.items():
            rate = tnet.score(model, corpus, lm=self.lm).word_error_rate
            yield f"words wrong with `--lm`, {name}", f"{rate:.1%}"
        found = model.transcribe(self.recording, lm=self.lm)
        yield "words wrong with `--lm`, one recording", _wrong([self.text], [found])
        noise = write_noise(self.folder / "noise.wav")
        yield "words from a minute of noise", str(len(model.transcribe(noise).split()))

    def commands(self, model: tnet.Model) -> Iterator[Row]:
        said = [clip.text or "" for clip in self.clips]
        listed = sorted(set(said))[::2]
        pairs = list(
            zip(said, (clip.text or "" for clip in model.recognize(self.clips, commands=listed)), strict=True)
        )
        found = [text.lower() == heard.lower() for text, heard in pairs if text in listed]
        accepted = [bool(heard) for text, heard in pairs if text not in listed]
        yield "commands found", f"{np.mean(found):.1%} of {len(found)}"
        yield "other sentences accepted", f"{np.mean(accepted):.1%} of {len(accepted)}"

    def spotting(self, model: tnet.Model) -> Iterator[Row]:
        missed = [word for word in self.words if word.label in self.keywords]
        count, (result,) = len(missed), model.recognize(self.recording, keywords=self.keywords)
        for hit in result.tiers["words"]:
            same = (word for word in missed if word.label.lower() == hit.label.lower())
            if near := [word for word in same if word.start < hit.end and hit.start < word.end]:
                missed.remove(near[0])
        yield "keywords found", f"{1 - len(missed) / count:.1%} of {count}"
        yield "false alarms", str(len(result.tiers["words"]) - count + len(missed))

    def piped(self, path: Path) -> Iterator[Row]:
        words = command_line("tnet-transcribe", path, "-", "--rate", RATE, "--lm", self.lm)
        done = subprocess.run(words, input=self.samples.tobytes(), capture_output=True, check=True)
        found = " ".join(line["text"] for line in map(json.loads, done.stdout.splitlines()) if line["final"])
        yield "words wrong with `--lm`, from a pipe", _wrong([self.text], [found])

    def _listened(self, model: tnet.Model, **search: Any) -> tuple[list[tuple[str, float]], float]:
        """Give each final word with the time at which a line first had it, and the CPU's seconds in all."""
        listener, start = model.listen(RATE, **search), time.process_time()
        words, lines = list[tuple[str, float]](), list[tuple[list[str], float]]()
        for first in range(0, len(self.samples), _PIECE):
            began = time.process_time()
            for result in listener.feed(self.samples[first : first + _PIECE]):
                lines.append((result["text"].split(), (first + _PIECE) / RATE + time.process_time() - began))
                if result["final"]:
                    for index, word in enumerate(lines[-1][0]):
                        words.append(
                            (word, next(at for text, at in lines if text[index : index + 1] == [word]))
                        )
                    lines.clear()
        return words, time.process_time() - start

    def delay_and_speed(self, model: tnet.Model) -> Iterator[Row]:
        searches: dict[str, Any] = {
            "best path": {},
            "`--lm`": {"lm": self.lm},
            "`--keywords`": {"keywords": self.keywords},
        }
        for name, search in searches.items():
            heard, seconds = self._listened(model, **search)
            said = [word for word in self.words if "keywords" not in search or word.label in self.keywords]
            matcher = SequenceMatcher(
                None,
                [word.label.lower() for word in said],
                [word.lower() for word, _ in heard],
                autojunk=False,
            )
            delays = [
                heard[match.b + index][1] - said[match.a + index].end
                for match in matcher.get_matching_blocks()
                for index in range(match.size)
            ]
            yield (
                f"from a word's end to its line, 95th percentile, {name}",
                f"{np.percentile(delays, 95):.2f} s",
            )
            yield f"times real time in pieces of 100 ms, {name}", f"{len(self.samples) / RATE / seconds:.0f}"

    def endurance(self, model: tnet.Model, hours: float) -> Iterator[Row]:
        listener, figures = model.listen(RATE, lm=self.lm), []
        seconds = cycle(np.array_split(self.samples, len(self.samples) // RATE))
        for _ in range(10):
            start = time.process_time()
            for samples in islice(seconds, round(360 * hours)):
                listener.feed(samples)
            figures.append((psutil.Process().memory_info().rss / 1e6, time.process_time() - start))
        (memory, first), (last_memory, last) = figures[0], figures[-1]
        yield f"memory gained after the first tenth of {hours:g} hours", f"{last_memory - memory:.1f} MB"
        yield "CPU time of the last tenth / of the first", f"{last / first:.2f}"

    def exported(self, model: tnet.Model, path: Path) -> Iterator[Row]:
        sounds = [
            np.pad(soundfile.read(clip.path, dtype="float32")[0], (0, RATE // 2)) for clip in self.clips
        ]
        own = model.recognize(sounds, RATE)
        for name in ("float32", "int8"):
            tnet.convert(path, target := self.folder / name, to="sherpa-onnx", int8=name == "int8")
            loaded = sherpa_onnx.OnlineRecognizer.from_zipformer2_ctc(
                f"{target}/tokens.txt", f"{target}/model.onnx", 1
            )
            texts, offsets = [], []
            for sound, utterance in zip(sounds, own, strict=True):
                (stream := loaded.create_stream()).accept_waveform(RATE, sound)
                while loaded.is_ready(stream):
                    loaded.decode_stream(stream)
                texts.append(loaded.get_result(stream))
                if texts[-1] and texts[-1] == utterance.text:
                    offsets.append(abs(loaded.timestamps(stream)[0] - utterance.tiers["words"][0].start))
            yield (
                f"sherpa-onnx, {name}: words unlike tnet's",
                _wrong([utterance.text or "" for utterance in own], texts),
            )
            yield f"sherpa-onnx, {name}: mean offset of the times", f"{1000 * np.mean(offsets):.1f} ms"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("train", type=Path, help="a Kaldi data directory")
    parser.add_argument("test", type=Path, help="another")
    parser.add_argument(
        "--model", type=Path, help=f"a streaming recogniser on {USUAL_FEATURES}, to spare the training"
    )
    parser.add_argument("--others", nargs="+", default=[], help="recognisers to compare, on files")
    parser.add_argument("--hours", type=float, default=10, help="of the longest stream (default: 10)")


def run(arguments: argparse.Namespace) -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        trial, path = Trial(arguments.train, arguments.test, folder), arguments.model or folder / "final.h5"
        if not arguments.model:
            call("tnet-pack", arguments.train, folder / "train.h5", "--features", USUAL_FEATURES)
            tnet.train("streaming", [f"data.train={folder / 'train.h5'}"]).save(path)
        models = [tnet.load(source, device="cpu") for source in (path, *arguments.others)]
        columns = [
            dict([*trial.on_files(model), *trial.commands(model), *trial.spotting(model)]) for model in models
        ]
        columns[0].update([*trial.piped(path), *trial.delay_and_speed(models[0])])
        columns[0].update([*trial.endurance(models[0], arguments.hours), *trial.exported(models[0], path)])
    rows = [[heading, *(column.get(heading, "") for column in columns)] for heading in columns[0]]
    print(markdown(["", "`streaming`", *arguments.others], rows))
