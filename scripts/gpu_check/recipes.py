"""The stages that train a bundled recipe on real speech, and test the network on held-out speech."""

import json
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

HELD_OUT = "data/demo_valid.h5"
#: Well short of the CPU's results in benchmarks/README.md, which move with the rounding.
LEAST_ACCURACY, MOST_CHARACTER_ERRORS = 0.75, 0.3


def tnet(*arguments: object) -> str:
    """Run a command of tnet's and return its output. Its log goes to the stage's."""
    done = subprocess.run(
        [sys.executable, "-m", "tnet", *map(str, arguments)], stdout=subprocess.PIPE, text=True
    )
    print(done.stdout, end="")
    if done.returncode:
        sys.exit(f"tnet-{arguments[0]} ended with status {done.returncode}")
    return done.stdout


def shortfall(figures: dict[str, Any]) -> str | None:
    """Say how an unchanged recipe's figures fall short of what a sound device gives, if they do."""
    if "valid_character_error_rate" in figures:
        right = figures["valid_character_error_rate"] <= MOST_CHARACTER_ERRORS
        return None if right else f"more than {MOST_CHARACTER_ERRORS:.0%} of the characters are wrong"
    return None if figures["accuracy"] >= LEAST_ACCURACY else f"the accuracy is under {LEAST_ACCURACY:.0%}"


def main(recipe: str, device: str, precision: str, folder: str, figures_file: str, *overrides: str) -> None:
    run, flags, began = Path(folder), ("--device", device, "--precision", precision), time.monotonic()
    tnet("train", recipe, *overrides, "--output", run, *flags)
    epochs = [json.loads(line) for line in (run / "metrics.jsonl").read_text().splitlines()]
    figures = {"epochs": len(epochs), "training_seconds": round(time.monotonic() - began, 1)}
    if recipe == "recognizer":
        figures["valid_character_error_rate"] = min(epoch["valid_character_error_rate"] for epoch in epochs)
    if not any(override.startswith("data.") for override in overrides):  # another corpus has other features
        tnet("forward", run / "final.h5", HELD_OUT, run / "outputs.npz", *flags)
        scores = json.loads(tnet("score", run / "final.h5", HELD_OUT, "--json", *flags))
        figures |= {key: value for key, value in scores.items() if key.endswith(("accuracy", "error_rate"))}
    Path(figures_file).write_text(json.dumps({"recipes": {run.name: figures}}))
    shown = ", ".join(f"{key} {value:.4g}" for key, value in figures.items())
    print(f"{shown} (not judged, as the recipe was changed)" if overrides else shown)
    sys.exit(None if overrides else shortfall(figures))


if __name__ == "__main__":
    main(*sys.argv[1:])
