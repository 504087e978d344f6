"""Choosing the reader or writer of utterances."""

import logging
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path

from tnet.base.errors import TnetError
from tnet.base.files import Inputs
from tnet.corpus import extractor as audio_sets
from tnet.corpus import recordings
from tnet.formats import npz
from tnet.formats.hdf5 import archive
from tnet.formats.hdf5 import common as hdf5
from tnet.formats.hdf5 import layouts as hdf5_layouts
from tnet.formats.htk import feature_file as htk
from tnet.formats.htk import processing as htk_processing
from tnet.formats.htk import scp
from tnet.formats.htk import sets as htk_sets
from tnet.formats.kaldi import data_directory
from tnet.formats.kaldi import primitives as kaldi_io
from tnet.formats.kaldi import tables as kaldi_tables
from tnet.speech.features import FeatureSettings
from tnet.speech.frames import FrameBatch, PiecewiseUtterance, each_in_pieces, grouped

log = logging.getLogger(__name__)

Writer = Callable[[Iterable[FrameBatch]], None]
_WRITERS: dict[str, Callable[..., None]] = {".h5": archive.write, ".hdf5": archive.write, ".npz": npz.write}


class Features:
    """A command's INPUT. Its format is known from the content, and an HTK list's from the suffix.

    `tool` is the old program whose lines in `htk_config` count. `commands` lets a Kaldi list run its own.
    `channel` is the one to take of every recording, counted from 1.
    """

    def __init__(
        self,
        path: Path | str,
        htk_config: Path | None = None,
        tool: str = "TNET",
        commands: bool = False,
        channel: int | None = None,
    ) -> None:
        self._table = kaldi_tables.Table(str(path), commands) if kaldi_tables.is_specifier(path) else None
        self._source, path = str(path), Path(path)
        self._path, self.htk_options = path, htk_processing.read_options(htk_config, tool)
        self._entries: list[scp.ScpEntry] = []
        #: Empty unless the input is audio, which needs `listen` before it is read.
        self.recordings = recordings.find(self._table or path, commands)
        self._audio: FeatureSettings | None = None
        self.encode: audio_sets.Encode | None = None
        if channel and not self.recordings:
            raise TnetError(f"{self._source}: this is not audio; leave out --channel")
        for each in self.recordings:
            each.channel = channel or each.channel
        self.is_hdf5 = not (self._table or self.recordings) and hdf5.is_hdf5(path)
        if self._table or self.recordings or self.is_hdf5 or npz.is_npz(path) or hdf5_layouts.is_netcdf(path):
            if htk_config:
                raise TnetError(f"{self._source}: these are not HTK features; leave out --htk-config")
        elif path.suffix.lower() == ".scp":
            self._entries = scp.read_list(path)
        elif path.suffix.lower() == ".gz" or htk.is_htk(path):
            self._entries = [scp.ScpEntry(str(path), path)]
        else:
            raise TnetError(
                f"{path}: this holds no features that tnet can read; give an HDF5 archive, an .npz, "
                "sound (a file, a folder or a list), an intact HTK file, a list of those that ends in .scp, "
                f"or a Kaldi table as ark:{path}"
            )
        #: Every file that is read.
        self.files = [*(self._table.files if self._table else [path]), htk_config]
        self.files += htk_sets.files_read(self._entries, self.htk_options)
        self.files += {each.source for each in self.recordings if isinstance(each.source, Path)}
        listing = (self._table.path if self._table else path) or Path()
        #: Where the files of Kaldi's data directory lie, if there are any.
        self.folder = listing if listing.is_dir() else listing.parent
        self.files += [self.folder / name for name in data_directory.FILES if self.recordings]
        htk_sets.check_names(self._entries, (entry.name for entry in self._entries))

    def listen(
        self,
        settings: FeatureSettings,
        speakers: str | None,
        piecewise: bool = False,
        encode: audio_sets.Encode | None = None,
    ) -> None:
        """`speakers` is `folders` or an utt2spk file. If needed, one beside the input is the default.

        `piecewise` lets long recordings come in pieces, as an archive's long utterances may. An encoder's
        settings need `encode`.
        """
        self._audio, self._in_pieces, self.encode = settings, piecewise, encode
        if not speakers and settings.normalize == "speaker" and not all(self._speakers()):
            beside = self.folder / data_directory.SPEAKERS
            listed = beside.is_file() and (self.recordings[0].keyed or self._path.is_dir())
            speakers = str(beside) if listed else "folders"
        self.name_speakers(speakers)

    def name_speakers(self, speakers: str | None) -> None:
        if speakers == "folders":
            recordings.set_speakers_by_folder(self.recordings)
        elif speakers:
            recordings.set_speakers(self.recordings, Path(speakers))
            self.files.append(Path(speakers))
        if all(self._speakers()):
            log.info("speakers: %d, from %s", len(self._speakers()), speakers or self._source)

    def _speakers(self) -> set[str]:
        return {each.speaker for each in self.recordings}

    def _groups(self, piecewise: bool) -> Iterator[FrameBatch]:
        if self.recordings:
            if not self._audio:
                raise TnetError(f"{self._source}: this is audio; make features of it with tnet-pack")
            return audio_sets.read_groups(
                self.recordings, self._audio, self._source, piecewise and self._in_pieces, self.encode
            )
        if self._table:
            items = ((key, {"features": each}) for key, each in self._table.each(kaldi_io.Reader.matrix))
            return grouped(self._source, items, singly=self._table.is_stream)
        if npz.is_npz(self._path):
            return npz.read_groups(self._path)
        if hdf5_layouts.is_netcdf(self._path) or hdf5_layouts.is_foreign(self._path):
            return hdf5_layouts.read_groups(self._path)
        return archive.read_groups(self._path, piecewise)

    def padded_groups(self, piecewise: bool = False) -> Iterator[FrameBatch]:
        """Groups of utterances with finite values, and with any frames that HTK's options add at the ends.

        `piecewise` lets an archive's long utterances come in pieces.
        """
        if self._entries:
            yield from htk_sets.read_groups(self._entries, self.htk_options, str(self._path))
            return
        group = None
        for group in self._groups(piecewise):
            group.check_finite()
            yield group
        if group is None:
            raise TnetError(f"{self._source}: there are no utterances in this file; check how it was made")

    def unpadded(self, groups: Iterable[FrameBatch]) -> Iterator[FrameBatch]:
        return (group.trimmed(*self.htk_options.padding) for group in groups)


def _write_table(groups: Iterable[FrameBatch], target: str, inputs: Inputs, commands: bool) -> None:
    def write(writer: kaldi_io.Writer, rows: PiecewiseUtterance) -> None:
        writer.array(rows.shape, rows.pieces)

    with kaldi_tables.writing(target, write, inputs, commands) as add:
        for rows in each_in_pieces(groups):
            add(rows.name, rows)


def choose_writer(target: str, inputs: Inputs, little_endian: bool = False, commands: bool = False) -> Writer:
    if kaldi_tables.is_specifier(target):
        return partial(_write_table, target=target, inputs=inputs, commands=commands)
    kind, _, folder = target.partition(":")
    if kind.lower() == "htk" and folder:
        return partial(htk_sets.write_folder, folder=folder, inputs=inputs, little_endian=little_endian)
    path = Path(target)
    inputs.check_spared(path)
    if path.suffix.lower() not in _WRITERS:
        raise TnetError(
            f"{path}: the name does not tell the format; end it in .h5 or .npz (for segments: .ctm, "
            ".rttm, .TextGrid or .txt; for a class a recording: .csv), or give htk:DIR or ark:FILE"
        )
    return partial(_WRITERS[path.suffix.lower()], path=path)
