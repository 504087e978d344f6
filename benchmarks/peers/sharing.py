"""The two ways in which a peer can use all cores."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

CORES = os.cpu_count() or 1


def inner_threads(mode: str) -> int:
    """With the mode `files` each core takes other files, and with `threads` all share each file's work."""
    return 1 if mode == "files" else CORES


def write_transcripts(transcribe: Callable[[Path], str], clips: str, target: str, mode: str) -> None:
    paths = sorted(Path(clips).iterdir())
    with ThreadPoolExecutor(CORES // inner_threads(mode)) as pool:
        lines = [
            f"{path.stem} {text}\n" for path, text in zip(paths, pool.map(transcribe, paths), strict=True)
        ]
    Path(target).write_text("".join(lines), "utf-8")
