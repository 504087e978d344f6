"""A chapter whose text has headings and unread sentences, and whose sound has speech without text."""

import csv
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks import timed_speech
from benchmarks.sections.base import Rows
from benchmarks.tables import markdown
from benchmarks.timed_speech import Spoken

_RECOGNIZER = "hf:facebook/wav2vec2-base-960h"
_SENTENCES, _PREAMBLE, _FAULTY, _GAP = 150, 4, 0.08, 60  # the last is a run of unread sentences
_PAUSE_SAMPLES, _TOLERANCE = 6000, 0.3


def _chapter(pool: Sequence[Spoken]) -> tuple[Spoken, np.ndarray]:
    """Give the chapter, and each line's start and end, which are NaN if it is not read."""
    random, unread = np.random.default_rng(0), iter(pool[_SENTENCES:])
    said = [replace(own, samples=np.pad(own.samples, (0, _PAUSE_SAMPLES))) for own in pool[:_SENTENCES]]
    starts, nowhere = np.cumsum([0, *map(timed_speech.seconds, said)]), (np.nan, np.nan)
    lines = [("CHAPTER 7", nowhere), ("THE KEEPER OF THE LIGHT", nowhere)]
    for at, own in list(enumerate(said))[_PREAMBLE:]:
        skipped = _GAP if at == _SENTENCES // 2 else int(random.random() < _FAULTY)
        lines += [(f"{next(unread).text.capitalize()}.", nowhere) for _ in range(skipped)]
        if random.random() >= _FAULTY:
            lines.append((f"{own.text.capitalize()}.", starts[at] + own.times[[0, -1], [0, 1]]))
    text = "\n".join(line for line, _ in lines)
    return replace(timed_speech.joined(said), text=text), np.array([span for _, span in lines])


def measure(
    pool: Sequence[Spoken], aligner: Path, folder: Path, cost: Callable[..., dict[str, float]]
) -> Rows:
    chapter, truth = _chapter(pool)
    source, is_read, rows = (
        timed_speech.write({"chapter": chapter}, folder / "book"),
        np.isfinite(truth[:, 0]),
        {},
    )
    for at, (name, model) in enumerate({"an aligner": aligner, "wav2vec 2.0": _RECOGNIZER}.items()):
        spent = cost("tnet-align", source, folder / str(at), "--device", "cpu", "--model", model)
        found = list(csv.DictReader((folder / f"{at}/sentences.csv").read_text("utf-8").splitlines()))
        times = np.array([[float(row[key] or "nan") for key in ("start", "end")] for row in found])
        errors, statuses = abs(times - truth)[is_read], np.array([row["status"] for row in found])
        rows[name] = spent | {
            "kept": float((errors.max(1) <= _TOLERANCE).mean()),
            "mean_ms": float(1000 * np.nanmean(errors)),
            "ok": float((statuses[is_read] == "ok").mean()),
            "not_said": float((statuses[~is_read] == "not said").mean()),
        }
    return rows


def table(rows: Rows) -> str:
    heads = [
        "loose text, `--model`",
        "read: within 0.3 s",
        "mean error, ms",
        "ok",
        "unread: `not said`",
        "CPU, s",
    ]
    shown = "{kept:.1%} {mean_ms:.0f} {ok:.1%} {not_said:.1%} {cpu_seconds:.0f} {megabytes:.0f}"
    return markdown(
        [*heads, "peak, MB"], [[name, *shown.format(**row).split()] for name, row in rows.items()]
    )
