"""tnet-align beside the Montreal Forced Aligner, on speech whose phone times are known."""

import csv
import os
import shutil
import sys
import tempfile
from collections.abc import Mapping
from dataclasses import replace
from itertools import cycle, islice
from pathlib import Path
from statistics import mean

from benchmarks import loose_text, timed_speech
from benchmarks.commands import call, command_line, wall_seconds
from benchmarks.sections.base import Measured, Rows, Run, Section
from benchmarks.tables import markdown
from benchmarks.timed_speech import Spoken

_TEXT = Path("/usr/share/common-licenses/GPL-3")
_WRONG = "wrong transcripts"
_LOOSE = "loose text"
_ROUND = 30  # of so many utterances, three get a wrong transcript


def _cost(*command: str | Path, **variables: str) -> dict[str, float]:
    """Return a command's wall time, processor time and peak of memory.

    GNU time measures it, since a child of this process would start with this process's peak of memory.
    """
    with tempfile.NamedTemporaryFile("r") as usage:
        gnu_time = ["time", "--format", "%U %S %M", "--output", usage.name]
        wall = wall_seconds(*gnu_time, *command_line(*command), folder=None, **variables)
        user, system, kilobytes = map(float, usage.read().split())
    return {
        "seconds": round(wall, 1),
        "cpu_seconds": round(user + system, 1),
        "megabytes": kilobytes * 1.024e-3,
    }


def _tnet(corpus: Mapping[str, Spoken], folder: Path, *flags: str | Path) -> dict[str, float]:
    source, grids = timed_speech.write(corpus, folder / "corpus"), folder / "grids"
    cost = _cost("tnet-align", source, grids, "--device", "cpu", *flags)
    return cost | timed_speech.boundary_errors(corpus, grids)


def _mfa(corpus: Mapping[str, Spoken], folder: Path, lexicon: Path) -> dict[str, float]:
    source, grids = timed_speech.write(corpus, folder / "corpus"), folder / "grids"
    flags = ["--output_directory", str(grids), "--num_jobs", str(os.cpu_count())]
    root = str(folder / "root")  # MFA refuses a corpus inside it
    cost = _cost("mfa", "train", source, lexicon, folder / "model.zip", *flags, MFA_ROOT_DIR=root)
    return cost | timed_speech.boundary_errors(corpus, grids)


def _mistranscribed(corpus: Mapping[str, Spoken]) -> dict[str, tuple[str, Spoken]]:
    """Each utterance with the kind of its transcript."""
    found, texts = {}, [spoken.text for spoken in corpus.values()]
    for index, (name, spoken) in enumerate(corpus.items()):
        words, other = spoken.text.split(), texts[index - len(texts) // 2]
        wrong = [
            ("another utterance's", other),
            ("only the first half", " ".join(words[: len(words) // 2])),
            ("twice as long", f"{spoken.text} {other}"),
        ]
        kind, text = wrong[index % _ROUND] if index % _ROUND < len(wrong) else ("right", spoken.text)
        found[name] = kind, replace(spoken, text=text)
    return found


def _verdicts(corpus: Mapping[str, Spoken], folder: Path, lexicon: Path) -> Rows:
    marked, kinds = _mistranscribed(corpus), dict[str, list[dict[str, str]]]()
    _tnet({name: spoken for name, (_, spoken) in marked.items()}, folder, "--lexicon", lexicon)
    for row in csv.DictReader((folder / "grids/scores.csv").read_text().splitlines()):
        kinds.setdefault(marked[row["name"]][0], []).append(row)
    return {
        kind: {
            "utterances": len(rows),
            "ok": mean(row["status"] == "ok" for row in rows),
            "scores": [pick(float(row["score"]) for row in rows) for pick in (min, max)],
        }
        for kind, rows in sorted(kinds.items())
    }


def measure(run: Run) -> Measured:
    if missing := [name for name in ("flite", "time") if not shutil.which(name)]:
        print(f"alignment is left out, as it needs Debian's {' and '.join(missing)}", file=sys.stderr)
        return
    corpus, pronunciations = timed_speech.read_aloud(_TEXT.read_text(), run.folder / "scratch.wav")
    (lexicon := run.folder / "lexicon.txt").write_text(pronunciations)
    _tnet(dict(islice(corpus.items(), 8)), run.folder / "warm", "--lexicon", lexicon)  # compiles the kernels
    yield "`tnet-align`", _tnet(corpus, run.folder / "trained", "--lexicon", lexicon)
    model, usual = run.folder / "trained/grids/aligner.h5", mean(map(timed_speech.seconds, corpus.values()))
    for minutes in (6, 180):
        long = {
            "talk": timed_speech.joined(list(islice(cycle(corpus.values()), round(60 * minutes / usual))))
        }
        yield (
            f"`--model`, one recording of {minutes} min",
            _tnet(long, run.folder / f"{minutes}", "--model", model),
        )
    yield _LOOSE, loose_text.measure(list(corpus.values()), model, run.folder / "loose", _cost)
    yield _WRONG, _verdicts(corpus, run.folder / "wrong", lexicon)
    if shutil.which("mfa"):
        version = call("mfa", "version").strip()
        yield f"MFA {version}", _mfa(corpus, run.folder / "mfa", lexicon)


def table(rows: Rows) -> str:
    shown = "{mean_ms:.1f} {within_20_ms:.1%} {compared:.1%} {seconds:.0f} {cpu_seconds:.0f} {megabytes:.0f}"
    runs = [
        [name, *shown.format(**row).split()] for name, row in rows.items() if name not in (_WRONG, _LOOSE)
    ]
    runs.sort(key=lambda line: "--model" in line[0])
    verdicts = [
        [kind, str(row["utterances"]), f"{row['ok']:.1%}", "{:.2f} to {:.2f}".format(*row["scores"])]
        for kind, row in rows.get(_WRONG, {}).items()
    ]
    heads = ["aligner", "mean error, ms", "within 20 ms", "phones compared", "s", "CPU, s", "peak, MB"]
    parts = [
        markdown(heads, runs),
        "" if any(name.startswith("MFA") for name in rows) else "**MFA was not measured.**",
        markdown(["transcript", "utterances", "ok", "scores"], verdicts) if verdicts else "",
        loose_text.table(rows[_LOOSE]) if _LOOSE in rows else "",
    ]
    return "\n\n".join(filter(None, parts))


ALIGNMENT = Section(
    "Alignment",
    ("cpu",),
    measure,
    table,
)
