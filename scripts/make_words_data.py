#!/usr/bin/env python3
"""Make data/words_train.h5 and data/words_valid.h5 from verses on standard input; see data/README.md."""

import re
import sys
import tempfile
import zlib
from dataclasses import replace
from pathlib import Path

from tnet.formats import text
from tnet.formats.hdf5 import archive

VOCABULARY = 3000


def main() -> None:
    verses = [
        " ".join(re.findall(r"[a-z]+(?:'[a-z]+)?", line.partition(" ")[2].lower())) for line in sys.stdin
    ]
    vocabulary = None
    with tempfile.TemporaryDirectory() as folder:
        for side in ("train", "valid"):
            # Some verses repeat another, so the text decides the side.
            chosen = [
                verse for verse in verses if (zlib.crc32(verse.encode()) % 10 == 0) == (side == "valid")
            ]
            source, target = Path(folder, side), Path(__file__).parents[1] / "data" / f"words_{side}.h5"
            source.write_text("\n".join(chosen), "utf-8")
            vocabulary = vocabulary or text.count_vocabulary(source, VOCABULARY)
            narrow = (
                replace(group, columns={name: each.astype("int16") for name, each in group.columns.items()})
                for group in text.read_batches(source, vocabulary)
            )
            archive.write(narrow, target, compression="gzip", compression_opts=9, shuffle=True)


if __name__ == "__main__":
    main()
