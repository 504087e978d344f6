"""Running a command as a user would."""

import shutil
import subprocess
import sys
from pathlib import Path


def call(program: str | Path, *arguments: str | Path) -> str:
    """What it prints. If it fails, the script ends with its message.

    tnet's commands are those beside this Python, whether or not its environment is activated.
    """
    found = shutil.which(program, path=Path(sys.executable).parent) or program
    done = subprocess.run([found, *arguments], capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(done.stderr)
    return done.stdout
