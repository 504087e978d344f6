"""Writes a run's log, and its events for TensorBoard."""

import logging
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from types import ModuleType
from typing import Any

from tnet.base.extras import import_extra


class RunLog(logging.Handler):
    """Copies this thread's log lines to a file, which a resumed run adds to.

    Lines wait until the run has a folder and `path` is set.
    """

    def __init__(self) -> None:
        super().__init__()
        self.path: Path | None = None
        self._waiting: list[str] = []
        self._thread = threading.get_ident()

    def emit(self, record: logging.LogRecord) -> None:
        if record.thread == self._thread:
            self.write(self.format(record))

    def write(self, line: str) -> None:
        self._waiting.append(f"{line}\n")
        self.flush()

    def flush(self) -> None:
        if self.path and self._waiting:
            # A full disk is reported by the files that matter.
            with (
                suppress(OSError),
                self.path.open("a", encoding="utf-8", errors="backslashreplace", newline="\n") as file,
            ):
                file.writelines(self._waiting)
            self._waiting.clear()

    @contextmanager
    def listening(self) -> Iterator["RunLog"]:
        """Receive tnet's log lines within the block."""
        logger = logging.getLogger("tnet")
        # With a handler of its own, a logger no longer prints warnings by itself.
        handlers = [self] if logger.hasHandlers() or not logging.lastResort else [self, logging.lastResort]
        for handler in handlers:
            logger.addHandler(handler)
        try:
            yield self
        finally:
            for handler in handlers:
                logger.removeHandler(handler)


def event_library() -> ModuleType:
    """Import the library that writes TensorBoard's events, or say how to install it."""
    return import_extra("tensorboardX", "'tensorboard: true'")


class Events:
    """Writes a scalar for each figure of metrics.jsonl, such as `loss/train`, against the figure `step`."""

    def __init__(self, folder: Path, step: str) -> None:
        """A resumed run writes all its epochs again, and tells TensorBoard to forget the earlier ones."""
        # A relative path that starts with "s3:" would be taken for an address.
        self._writer = event_library().SummaryWriter(str(folder.absolute()), purge_step=0)
        self._written, self._step = 0, step

    def close(self) -> None:
        self._writer.close()

    def add(self, metrics: Sequence[Mapping[str, Any]]) -> None:
        """Write the figures of the epochs that are new."""
        for line in metrics[self._written :]:
            for key, value in line.items():
                part, _, figure = key.partition("_")
                if value is not None and key != self._step:
                    tag = f"{figure}/{part}" if part in ("train", "valid") else key
                    self._writer.add_scalar(tag, float(value), line.get(self._step, 0))
        self._written = len(metrics)
        self._writer.flush()
