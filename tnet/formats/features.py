"""Choosing the writer of frames by the name of an output."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from tnet.base.errors import TnetError
from tnet.base.files import Inputs
from tnet.formats import npz
from tnet.formats.hdf5 import archive
from tnet.formats.htk import sets as htk_sets
from tnet.formats.kaldi import primitives as kaldi_io
from tnet.formats.kaldi import tables as kaldi_tables
from tnet.speech.stream import Blocks, UtteranceStream

Writer = Callable[[UtteranceStream], None]
_WRITERS: dict[str, Callable[..., None]] = {".h5": archive.write, ".hdf5": archive.write, ".npz": npz.write}


def _write_table(stream: UtteranceStream, target: str, inputs: Inputs, commands: bool, vectors: bool) -> None:
    def write(writer: kaldi_io.Writer, blocks: Blocks) -> None:
        writer.array((blocks.width,) if vectors else (blocks.count(), blocks.width), blocks)

    with kaldi_tables.writing(target, write, inputs, commands) as add:
        for utterance, blocks in stream:
            if not vectors or blocks.count():  # Kaldi's programs stop at a vector of no values
                add(utterance.id, blocks)


def choose_writer(
    target: str, inputs: Inputs, little_endian: bool = False, commands: bool = False, vectors: bool = False
) -> Writer:
    """Choose the writer that an OUTPUT names. `vectors` says that each utterance has just one row."""
    if kaldi_tables.is_specifier(target):
        return partial(_write_table, target=target, inputs=inputs, commands=commands, vectors=vectors)
    kind, _, folder = target.partition(":")
    if kind.lower() == "htk" and folder:
        return partial(htk_sets.write_folder, folder=folder, inputs=inputs, little_endian=little_endian)
    path = Path(target)
    inputs.check_spared(path)
    if path.suffix.lower() not in _WRITERS:
        raise TnetError(
            f"{path}: the name does not tell the format; end it in .h5 or .npz (for segments: .ctm, "
            ".rttm, .TextGrid, .eaf or .txt; for a class a recording: .csv), or give htk:DIR or ark:FILE"
        )
    return partial(_WRITERS[path.suffix.lower()], path=path)
