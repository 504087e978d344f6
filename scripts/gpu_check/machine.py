"""The stage that describes the node, and opens the device. If that fails, tnet says what to install."""

import os
import platform
import shutil
import subprocess
import sys
from importlib.metadata import distributions


def main(device: str) -> None:
    print(platform.platform(), f"Python {platform.python_version()}", f"{os.cpu_count()} cores", sep="; ")
    print(*sorted(f"{package.name}=={package.version}" for package in distributions()), sep="\n")
    if shutil.which("nvidia-smi"):
        subprocess.run(["nvidia-smi"])
    from tnet import TnetError
    from tnet.backends import open_device

    try:
        print(open_device(device).description)
    except TnetError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main(*sys.argv[1:])
