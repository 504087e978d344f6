"""The progress bar of every long job."""

import logging
from typing import Any

from tqdm import tqdm

log = logging.getLogger(__name__)


def progress_bar(items: Any = None, title: str | None = None, **options: Any) -> Any:
    """Make a tqdm bar that shows only on a terminal, and only while tnet's log lines show."""
    hidden = None if log.isEnabledFor(logging.INFO) else True
    return tqdm(items, title, leave=False, disable=hidden, **options)
