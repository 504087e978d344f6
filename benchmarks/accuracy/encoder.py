"""Train the bundled recogniser on filterbanks and on an encoder's features of speechocean762, and compare.

The corpus (Zhang and others, 2021) is github.com/jimbozhang/speechocean762. Its two sets have no
speaker in common.
"""

import argparse
import json
from pathlib import Path

from benchmarks.commands import call
from benchmarks.tables import markdown

ENCODER = "encoder,model=hf:openai/whisper-small"


def write_subset(corpus: Path, name: str, every: int, folder: Path) -> None:
    """Write a data directory with all recordings of one speaker in `every`."""
    tables = {
        file: dict(line.split(maxsplit=1) for line in (corpus / name / file).read_text().splitlines())
        for file in ("wav.scp", "text", "utt2spk")
    }
    tables["wav.scp"] = {key: str(corpus.absolute() / path) for key, path in tables["wav.scp"].items()}
    speakers = sorted(set(tables["utt2spk"].values()))[::every]
    kept = [key for key, speaker in tables["utt2spk"].items() if speaker in speakers]
    (folder / name).mkdir(parents=True, exist_ok=True)
    for file, table in tables.items():
        (folder / name / file).write_text("".join(f"{key} {table[key]}\n" for key in kept))


def error_rates(folder: Path, name: str, features: str, overrides: list[str]) -> list[str]:
    """Return the error rates of the best path. Work that an earlier call finished is not done again."""
    train, test, output = (folder / f"{name}{end}" for end in ("-train.h5", "-test.h5", ""))
    for source, archive in ((folder / "train", train), (folder / "test", test)):
        if not archive.exists():
            call("tnet-pack", source, archive, "--features", features)
    data = f"data.train={train}", "data.valid=0.1"
    call("tnet-train", "recognizer", *data, *overrides, "--output", output, "--resume")
    found = json.loads(call("tnet-score", output / "final.h5", test, "--json"))
    return [f"`{features}`", *(f"{found[f'{unit}_error_rate']:.1%}" for unit in ("character", "word"))]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("corpus", type=Path, help="a copy of the repository")
    parser.add_argument("folder", type=Path, help="for the archives and the runs")
    parser.add_argument("overrides", nargs="*", metavar="KEY=VALUE", help="changes to the recipe")
    parser.add_argument("--encoder", default=ENCODER, help="as --features takes it (default: %(default)s)")


def run(arguments: argparse.Namespace) -> None:
    write_subset(arguments.corpus, "train", 7, arguments.folder)
    write_subset(arguments.corpus, "test", 12, arguments.folder)
    kinds = {"fbank": "fbank", "encoder": arguments.encoder}
    lines = [error_rates(arguments.folder, name, kind, arguments.overrides) for name, kind in kinds.items()]
    print(markdown(["features", "characters wrong", "words wrong"], lines))
