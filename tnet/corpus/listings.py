"""Files that give each utterance a text, a label or a speaker: lines of `name value`, or a table."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

from tnet.base.errors import TnetError, located
from tnet.base.files import listed_path
from tnet.base.text import read_lines
from tnet.corpus.names import absolute, name_key
from tnet.corpus.recordings import find_base, of_manifest
from tnet.formats.audio.sources import has_audio_suffix
from tnet.formats.manifests import has_cuts
from tnet.formats.sheets import Sheet, find_layout, has_table_suffix, read_sheet
from tnet.speech.types import Origin, Utterance

#: Where a value stands, the name that it is for, and the value.
Entry = tuple[Origin | tuple[Path, int], str, str | None]


def _of_lines(path: Path, role: str, is_known: Callable[[str], bool]) -> Iterator[Entry]:
    for number, line in read_lines(path):
        words = line.rsplit(None, 1) if role == "speaker" else line.split(None, 1)
        # Only a tab can end a name that holds spaces.
        if "\t" in line and " " in (tabbed := line.split("\t", 1))[0] and is_known(tabbed[0]):
            words = tabbed
        yield (path, number), words[0], words[1] if len(words) > 1 else ""


def _of_stretches(sheet: Sheet, role: str, utterances: Sequence[Utterance]) -> list[Entry] | None:
    """Name the rows of a manifest as its utterances are named, unless they are whole files."""
    rows = of_manifest(sheet, commands=True, report=False)  # they are only named here, not run
    if not (has_cuts(sheet) or any(row.is_segment or row.channel for row in rows)):
        return None
    are_whole = utterances and not any(utterance.is_segment for utterance in utterances)
    if are_whole and not has_cuts(sheet) and any(row.start for row in rows):
        raise TnetError(
            f"{sheet.path}: its columns name stretches, but the utterances are whole recordings; "
            "give this file as INPUT"
        )
    return [(row.origin or (sheet.path, 0), row.id, getattr(row, role)) for row in rows]


def _of_sheet(sheet: Sheet, role: str, folder: str) -> Iterator[Entry]:
    name, column = sheet.column("sound", "name"), sheet.column(role)
    others = [other for other in sheet.columns if other and other != name]
    column = column or (others[0] if len(others) == 1 else None)
    if not (name and column):
        raise TnetError(
            f"{sheet.path}: none of the columns {', '.join(sheet.columns):.200} is known to hold the "
            f"{role if name else 'names'}; start the file with a header that has 'name' and {role!r}"
        )
    entries = []
    for origin, row in sheet.rows:
        with located(origin):
            entries.append((origin, sheet.value(row, name) or "", sheet.value(row, column)))
    sheet.report_unused(name, column)
    base = find_base([listed_path(name) for _, name, _ in entries if has_audio_suffix(name)], sheet.path)
    return (
        (
            origin,
            absolute(base / listed_path(name)) if base and has_audio_suffix(name) else folder + name,
            value,
        )
        for origin, name, value in entries
    )


def read_entries(
    path: Path, role: str, utterances: Sequence[Utterance], is_known: Callable[[str], bool], folder: str = ""
) -> Iterable[Entry]:
    """Read each name's `role`, which is text, label or speaker. Names count from `folder`."""
    if not (layout := find_layout(path, is_known)):
        entries = _of_lines(path, role, is_known)
        return ((origin, folder + name, value) for origin, name, value in entries) if folder else entries
    sheet = read_sheet(path, layout, role)
    if layout.columns:
        is_manifest = sheet.rows and (has_cuts(sheet) or (sheet.column("sound") and sheet.column(role)))
        return (is_manifest and _of_stretches(sheet, role, utterances)) or _of_sheet(sheet, role, folder)
    first = sheet.value(sheet.rows[0][1], "file_name") or ""
    if role == "label" and has_table_suffix(path) and not (is_known(first) or has_audio_suffix(first)):
        del sheet.rows[0]  # a header in other words, which must not become a class
    return _of_sheet(sheet, role, folder)


def add_entries(table: dict[str, str], entries: Iterable[Entry], noun: str) -> None:
    """Put entries into a table by name. A name may be repeated only with the same value."""
    for origin, name, value in entries:
        if value is not None and table.setdefault(name_key(name), value) != value:
            raise TnetError(f"{Origin(*origin)}: {name!r:.60} has another {noun} already; keep one")
