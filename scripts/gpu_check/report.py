"""The three files that the check leaves. They are rewritten as it runs, since it may be killed."""

import io
import json
import os
import shutil
import tarfile
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from gpu_check.stages import Stage, figures_file

SUMMARY, FIGURES, LOGS = "summary.txt", "figures.json", "logs.tar.gz"
PASSED = "passed"
_MOST_LOG_BYTES = 15 << 20  # of all logs together, so that the archive stays under 16 MiB
_LINES_OF_A_FAILURE, _LINE_WIDTH, _MOST_TABLE_LINES = 6, 400, 20


def _ends(path: Path, most_bytes: int) -> bytes:
    """Return a file's bytes, without the middle if there are too many."""
    with path.open("rb") as file:
        if path.stat().st_size <= most_bytes:
            return file.read(most_bytes)
        start = file.read(most_bytes // 2)
        file.seek(-(most_bytes // 2), os.SEEK_END)
        return start + b"\n[...]\n" + file.read(most_bytes // 2)


def _merge(figures: dict[str, Any], more: dict[str, Any]) -> None:
    for key, value in more.items():
        if isinstance(value, dict):
            _merge(figures.setdefault(key, {}), value)
        else:
            figures[key] = value


class Report:
    def __init__(self, output: Path, scratch: Path, stages: Sequence[Stage]) -> None:
        self._output, self._scratch, self._stages = output, scratch, stages
        self._figures: dict[str, Any] = {}
        #: A line for each stage, which the runner keeps up to date.
        self.results = {stage.name: "NOT RUN" for stage in stages}

    def log_file(self, name: str) -> Path:
        return self._scratch / f"{name}.log"

    def _failures(self) -> list[str]:
        names = (stage.name for stage in self._stages if not stage.helps)
        return [name for name in names if not self.results[name].startswith(PASSED)]

    @property
    def passed(self) -> bool:
        return not self._failures()

    def _excerpt(self, stage: Stage) -> list[str]:
        """Return the lines of a stage's log that belong in the summary."""
        if not self.log_file(stage.name).exists():
            return []
        text = _ends(self.log_file(stage.name), 1 << 16).decode(errors="replace")
        lines = [line[:_LINE_WIDTH] for line in text.splitlines() if line.strip()]
        if not self.results[stage.name].startswith(PASSED):
            return lines[-_LINES_OF_A_FAILURE:]
        if stage.timed:
            return [line for line in lines if line.startswith("|")][:_MOST_TABLE_LINES]
        return [] if stage.helps else lines[-1:]

    def summary(self) -> str:
        lines = []
        for stage in self._stages:
            lines.append(f"{stage.name}: {self.results[stage.name]}")
            lines += [f"    {line}" for line in self._excerpt(stage)]
        lines.append("every stage passed" if self.passed else f"not passed: {' '.join(self._failures())}")
        return "\n".join(lines) + "\n"

    def _figures_as_json(self) -> str:
        for name in self.results:
            with suppress(FileNotFoundError, ValueError):  # the latter while the stage writes them
                _merge(self._figures, json.loads(figures_file(self._scratch, name).read_text()))
        return json.dumps(self._figures | {"stages": self.results}, indent=1) + "\n"

    def _archive(self) -> bytes:
        packed, logs = io.BytesIO(), [path for path in map(self.log_file, self.results) if path.exists()]
        with tarfile.open(fileobj=packed, mode="w:gz", compresslevel=1) as archive:
            for path in logs:
                content, entry = _ends(path, _MOST_LOG_BYTES // len(logs)), tarfile.TarInfo(path.name)
                entry.size, entry.mtime = len(content), int(time.time())
                archive.addfile(entry, io.BytesIO(content))
        return packed.getvalue()

    def write(self) -> None:
        contents = {SUMMARY: self.summary().encode(), FIGURES: self._figures_as_json().encode()}
        self._output.mkdir(parents=True, exist_ok=True)
        for name, content in (contents | {LOGS: self._archive()}).items():
            draft = self._scratch / name  # not in the output, where a kill would leave it as a fourth file
            draft.write_bytes(content)
            shutil.move(draft, self._output / name)
