"""Running programs as a user would."""

import os
import subprocess
import sys
import time
from pathlib import Path


def command_line(program: object, *arguments: object) -> list[str]:
    """Return the words of a command. tnet's commands run in this Python, so they need not be installed."""
    python = [sys.executable, "-m", "tnet"] if str(program).startswith("tnet-") else []
    return [*python, str(program), *map(str, arguments)]


def call(*command: object, folder: Path | None = None, **variables: str) -> str:
    """Run a command with extra environment variables, and return what it prints.

    If it fails, the benchmark ends with its message.
    """
    environment = os.environ | variables
    done = subprocess.run(command_line(*command), cwd=folder, env=environment, capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(f"{command[0]} ended with status {done.returncode}\n{done.stderr}")
    return done.stdout


def wall_seconds(*command: object, folder: Path | None = None, **variables: str) -> float:
    """Run a command as `call` does, and return how long it took."""
    start = time.perf_counter()
    call(*command, folder=folder, **variables)
    return time.perf_counter() - start
