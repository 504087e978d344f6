"""The old programs by name, and the executables that stand in for them."""

import os
import re
import shlex
import sys
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from tnet.base.errors import TnetError
from tnet.base.files import atomic_write, head
from tnet.base.replacing import overwriting
from tnet.compat.kaldi import program as kaldi_program
from tnet.compat.kaldi.forward import Forward
from tnet.compat.kaldi.models import CmvnToNnet, Concat, Info, Initialize, NnetCopy, TransfToNnet
from tnet.compat.kaldi.rbm import RbmToNnet, RbmTrainer
from tnet.compat.kaldi.trainers import FrameShuffling, Multistream, MultistreamPerUtterance, PerUtterance
from tnet.compat.tnet import tnet2snet
from tnet.compat.tnet.command_line import run_program
from tnet.compat.tnet.feacat import TFeaCat, TFeaCatCu
from tnet.compat.tnet.norm import TNorm, TNormCu
from tnet.compat.tnet.rbm import TRbmCu
from tnet.compat.tnet.recurrent import TRecurrentCu
from tnet.compat.tnet.train import TNet, TNetCu

_OF_TNET = (TNet, TNetCu, TFeaCat, TFeaCatCu, TNorm, TNormCu, TRbmCu, TRecurrentCu)
_KALDI_TRAINERS = (FrameShuffling, PerUtterance, Multistream, MultistreamPerUtterance, RbmTrainer)
_KALDI_EDITORS = (Initialize, NnetCopy, Concat, CmvnToNnet, TransfToNnet, RbmToNnet)
_OF_KALDI = (Forward, *_KALDI_TRAINERS, *_KALDI_EDITORS, Info, kaldi_program.GpuAvailable)
#: Each is called with its arguments, the device and the precision.
PROGRAMS: dict[str, Callable[[Sequence[str], str, str], None]] = {
    **{program.__name__: partial(run_program, program) for program in _OF_TNET},
    **dict.fromkeys(["tnet2snet", "tnet2snet.py"], tnet2snet.run),
    **{program.name: partial(kaldi_program.run_program, program) for program in _OF_KALDI},
}
_PREAMBLE = b"#!/bin/sh\n# Made by tnet-compat --link.\n"
_UNEDITED_LINK = re.compile(re.escape(_PREAMBLE) + rb'exec .* -m tnet\.cli\.compat .* "\$@"\n')


def link(folder: Path, flags: list[str]) -> None:
    """Fill `folder` with a script for each program, which runs it with `flags`. No other file is replaced."""
    for path in (folder / name for name in PROGRAMS):
        if path.is_symlink() or (path.exists() and not _UNEDITED_LINK.fullmatch(head(path, 1 << 14))):
            raise TnetError(
                f"{path} exists and tnet-compat did not make it; move it, or choose another folder"
            )
    folder.mkdir(parents=True, exist_ok=True)
    for name in PROGRAMS:
        # -P: an experiment's folder may well hold something called tnet.
        command = shlex.join([sys.executable, "-P", "-m", "tnet.cli.compat", *flags, name])
        with overwriting(), atomic_write(folder / name) as draft:
            draft.touch(0o777)
            draft.write_bytes(_PREAMBLE + os.fsencode(f'exec {command} "$@"\n'))
