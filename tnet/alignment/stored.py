"""aligner.h5: an HDF5 network, with a group `aligner` for the lexicon and all else that alignment needs."""

import json
from pathlib import Path

import h5py
import numpy as np

from tnet.alignment.acoustic_model import Calibration
from tnet.alignment.aligner import AlignmentModel
from tnet.alignment.pronouncing import Lexicon
from tnet.base.errors import TnetError, located
from tnet.base.kinds import FileKind
from tnet.engine.hmm.gaussians import Gaussians
from tnet.engine.hmm.observations import Norm
from tnet.engine.hmm.topology import Topology
from tnet.formats.hdf5 import common as hdf5
from tnet.formats.hdf5 import network as hdf5_network
from tnet.speech import features as audio_settings

_VERSION = 1


def write_aligner(aligner: AlignmentModel, path: Path, run: str) -> None:
    """Write an aligner. `run` tells which corpus and options the file's folder belongs to."""
    entries = aligner.lexicon.entries
    contents = {
        "audio": aligner.settings.as_json(),
        "norm": {name: values.tolist() for name, values in aligner.norm._asdict().items()},
        "phones": aligner.lexicon.phones,
        "usual": aligner.usual._asdict(),
        "lexicon": {word: list(found.items()) for word, found in entries.items()} if entries else None,
        "run": run,
    }
    with hdf5.creating(path, FileKind.NETWORK) as file:
        hdf5_network.fill(file, aligner.network)
        group = file.create_group("aligner")
        group.attrs["version"] = _VERSION
        hdf5.store_text(group, "contents", json.dumps(contents), compression="gzip")
        if aligner.gaussians:
            group.create_dataset("gaussians", data=aligner.gaussians.coefficients, fletcher32=True)


def read_aligner(path: Path) -> tuple[AlignmentModel, str]:
    """Read an aligner, and the digest of the run that wrote it."""
    with hdf5.open_hdf5(path) as file, hdf5.damage_reported(path), located(path):
        if (group := hdf5.member(file, "aligner", h5py.Group)) is None:
            raise TnetError("this is no aligner; give the aligner.h5 that tnet-align wrote")
        if group.attrs["version"] > _VERSION:
            raise TnetError(
                f"a later tnet wrote this aligner (version {group.attrs['version']}); upgrade tnet"
            )
        contents = json.loads(hdf5.member(group, "contents")[()].tobytes())
        stored = hdf5.member(group, "gaussians")
        entries = contents["lexicon"] and {
            word: {tuple(phones): float(probability) for phones, probability in found}
            for word, found in contents["lexicon"].items()
        }
        settings, usual = audio_settings.from_json(contents["audio"]), Calibration(**contents["usual"])
        lexicon = Lexicon(entries, contents["phones"])
        norm = Norm(**{name: np.array(values, np.float32) for name, values in contents["norm"].items()})
        gaussians, run = None if stored is None else Gaussians(stored[()]), str(contents["run"])
    network, units = hdf5_network.read(path), Topology(len(lexicon.phones)).units
    shapes = [(network.input_width, network.output_width), (len(norm.deviations), units)]
    if gaussians:
        shapes.append((len(gaussians.coefficients) // 2, gaussians.coefficients.shape[-1]))
    complete = len(set(shapes)) == 1 and network.priors is not None
    if not complete or not isinstance(settings, audio_settings.AudioSettings):
        raise TnetError(f"{path}: the phones do not match the model; use an intact copy")
    return AlignmentModel(settings, norm, lexicon, network, gaussians, usual), run
