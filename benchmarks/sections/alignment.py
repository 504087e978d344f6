"""tnet-align beside the Montreal Forced Aligner, on speech whose phone times are known."""

import csv
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Mapping
from dataclasses import replace
from itertools import cycle, islice
from pathlib import Path
from statistics import mean

from benchmarks import timed_speech
from benchmarks.sections.base import Measured, Rows, Run, Section
from benchmarks.tables import markdown
from benchmarks.timed_speech import Spoken

_TEXT = Path("/usr/share/common-licenses/GPL-3")
_WRONG = "wrong transcripts"
_ROUND = 30  # of so many utterances, three get a wrong transcript


def _cost(*command: str | Path, **variables: str) -> dict[str, float]:
    """GNU time measures it, since a child of this process would start with this process's peak of memory."""
    start, tally = time.perf_counter(), ["time", "--format", "%U %S %M"]
    done = subprocess.run([*tally, *command], env=os.environ | variables, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(done.stderr)
    user, system, kilobytes = map(float, done.stderr.split()[-3:])
    wall = time.perf_counter() - start
    return {
        "seconds": round(wall, 1),
        "cpu_seconds": round(user + system, 1),
        "megabytes": kilobytes * 1.024e-3,
    }


def _tnet(corpus: Mapping[str, Spoken], folder: Path, *flags: str | Path) -> dict[str, float]:
    source, grids = timed_speech.write(corpus, folder / "corpus"), folder / "grids"
    cost = _cost(sys.executable, "-m", "tnet", "align", source, grids, "--device", "cpu", *flags)
    return cost | timed_speech.boundary_errors(corpus, grids)


def _mfa(corpus: Mapping[str, Spoken], folder: Path, lexicon: Path) -> dict[str, float]:
    source, grids = timed_speech.write(corpus, folder / "corpus"), folder / "grids"
    flags = ["--output_directory", str(grids), "--num_jobs", str(os.cpu_count())]
    root = str(folder / "root")  # MFA refuses a corpus inside it
    cost = _cost("mfa", "train", source, lexicon, folder / "model.zip", *flags, MFA_ROOT_DIR=root)
    return cost | timed_speech.boundary_errors(corpus, grids)


def _mistranscribed(corpus: Mapping[str, Spoken]) -> dict[str, tuple[str, Spoken]]:
    """Each utterance with the kind of its transcript."""
    found, texts = {}, [each.text for each in corpus.values()]
    for index, (name, each) in enumerate(corpus.items()):
        words, other = each.text.split(), texts[index - len(texts) // 2]
        wrong = [
            ("another utterance's", other),
            ("only the first half", " ".join(words[: len(words) // 2])),
            ("twice as long", f"{each.text} {other}"),
        ]
        kind, text = wrong[index % _ROUND] if index % _ROUND < len(wrong) else ("right", each.text)
        found[name] = kind, replace(each, text=text)
    return found


def _verdicts(corpus: Mapping[str, Spoken], folder: Path, lexicon: Path) -> Rows:
    marked, kinds = _mistranscribed(corpus), dict[str, list[dict[str, str]]]()
    _tnet({name: each for name, (_, each) in marked.items()}, folder, "--lexicon", lexicon)
    for row in csv.DictReader((folder / "grids/scores.csv").read_text().splitlines()):
        kinds.setdefault(marked[row["name"]][0], []).append(row)
    return {
        kind: {
            "utterances": len(rows),
            "ok": mean(each["status"] == "ok" for each in rows),
            "scores": [pick(float(each["score"]) for each in rows) for pick in (min, max)],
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
    for minutes in (6, 60):
        long = {
            "talk": timed_speech.joined(list(islice(cycle(corpus.values()), round(60 * minutes / usual))))
        }
        yield (
            f"`--model`, one recording of {minutes} min",
            _tnet(long, run.folder / f"{minutes}", "--model", model),
        )
    yield _WRONG, _verdicts(corpus, run.folder / "wrong", lexicon)
    if shutil.which("mfa"):
        version = subprocess.check_output(["mfa", "version"], text=True).strip()
        yield f"MFA {version}", _mfa(corpus, run.folder / "mfa", lexicon)


def table(rows: Rows) -> str:
    shown = "{mean_ms:.1f} {within_20_ms:.1%} {compared:.1%} {seconds:.0f} {cpu_seconds:.0f} {megabytes:.0f}"
    runs = [[name, *shown.format(**row).split()] for name, row in rows.items() if name != _WRONG]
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
    ]
    return "\n\n".join(filter(None, parts))


ALIGNMENT = Section(
    "Alignment",
    {
        "cpu": "on 19 minutes of speech, a mean error of 10 ms (aim: under MFA's), 90% of the boundaries "
        "within 20 ms (aim: 95%), and 120 s for training and aligning (aim: 60 s); an hour in linear time "
        "and 1 GB."
    },
    measure,
    table,
)
