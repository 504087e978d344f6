"""Reading ELAN's annotation format, EAF: its tiers with their times, and its links to recordings."""

import math
import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import groupby, pairwise
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from tnet.base.errors import TnetError
from tnet.base.files import reading
from tnet.formats.annotations.document import AnnotationFile, Tier
from tnet.speech.text import composed
from tnet.speech.types import Interval

DRAFT_PROPERTY = "tnet-draft"
#: In milliseconds.
Span = tuple[float, float]


class _Builder(ElementTree.TreeBuilder):
    """Keeps comments. Those outside the root have no place in the tree, and go to its start."""

    def __init__(self) -> None:
        super().__init__(insert_comments=True, insert_pis=True)
        self.comments: list[Element] = []

    def comment(self, text: str | None) -> Element:
        self.comments.append(super().comment(text))
        return self.comments[-1]

    def close(self) -> Element:
        root = super().close()
        inside = set(root.iter()) if self.comments else ()
        root[:0] = [comment for comment in self.comments if comment not in inside]
        return root


@contextmanager
def _parsing(path: Path) -> Iterator[None]:
    try:
        with reading(path):
            yield
    except (ElementTree.ParseError, LookupError, ValueError, RecursionError) as error:
        cause = f"nothing is named {error}" if isinstance(error, KeyError) else error
        raise TnetError(
            f"{path}: this ELAN file is damaged or cut short ({cause}); save it again from ELAN, as UTF-8"
        ) from None


def parse(path: Path) -> Element:
    with _parsing(path):
        content = path.read_bytes().lstrip(b" \t\r\n")
        root = ElementTree.fromstring(content, ElementTree.XMLParser(target=_Builder()))
    if root.tag != "ANNOTATION_DOCUMENT" or root.find("HEADER") is None:
        raise TnetError(f"{path}: this is no ELAN file; save one from ELAN")
    return root


def places(url: str, folder: Path) -> list[Path]:
    """List the paths that a link may mean. ELAN writes a name as it is, and other programs escape it."""
    url = re.sub(
        r"^file:(//localhost|//(?=/))?(/*(?=[a-z]:|\.\.?/))?", "", url.replace("\\", "/"), flags=re.I
    )
    if re.match(r"//|\w\w+://", url):  # another machine is not asked
        url = url.rpartition("/")[2]
    return [folder / name for name in dict.fromkeys([url, unquote(url)]) if name]


class MediaLink(NamedTuple):
    paths: list[Path]  # where the recording may be, by preference
    offset: float  # the time in it at which the annotations begin, in milliseconds

    @property
    def found(self) -> Path | None:
        return next(filter(os.path.isfile, self.paths), None)


def _links(root: Element, folder: Path) -> list[MediaLink]:
    found = []
    media = root.findall("HEADER/MEDIA_DESCRIPTOR")
    for medium in sorted(media, key=lambda medium: not medium.get("MIME_TYPE", "").startswith("audio")):
        paths = [
            *places(medium.get("RELATIVE_MEDIA_URL", ""), folder),
            *places(medium.get("MEDIA_URL", ""), folder),
        ]
        found.append(
            MediaLink(
                [*paths, *(folder / path.name for path in paths)], float(medium.get("TIME_ORIGIN") or 0)
            )
        )
    return found


def links(path: Path) -> list[MediaLink]:
    """Give the linked recordings, sound before video."""
    with _parsing(path):
        return _links(parse(path), path.parent)


def offset(root: Element, recording: Path | None) -> float:
    """Give the milliseconds of a recording that come before ELAN's time 0."""

    def likeness(link: MediaLink) -> list[bool]:
        own = recording or Path()
        return [
            any(
                composed(getattr(path, part)).lower() == composed(getattr(own, part)).lower()
                for path in link.paths
            )
            for part in ("name", "stem", "suffix")
        ]

    return max(_links(root, Path()), key=likeness, default=MediaLink([], 0)).offset


def _in_chains(
    annotations: Sequence[Element], before: Callable[[Element], object], after: Callable[[Element], object]
) -> list[Element]:
    """Order annotations so that each follows the one whose `after` is its `before`."""
    following, ends = {before(item): item for item in annotations}, set(map(after, annotations))
    ordered: dict[Element, None] = {}
    for head in sorted(annotations, key=lambda item: before(item) in ends):
        item: Element | None = head
        while item is not None and item not in ordered:
            ordered[item] = None
            item = following.get(after(item))
    return list(ordered)


class _Times:
    """Works out the time of each annotation, and the nearest times around it that the file states.

    A time slot may have no value. As in ELAN, those between two known ones then share the time evenly, and so
    do the annotations that subdivide another.
    """

    def __init__(self, root: Element) -> None:
        self.spans: dict[str, tuple[Span, Span]] = {}
        self._slots: dict[str, tuple[float, float, float]] = {}  # the time, and the known ones around it
        self._around: dict[str, Span] = {}  # for a slot without a value, its neighbours in the list of all
        waiting, last = list[str](), 0.0
        for slot in root.iterfind("TIME_ORDER/TIME_SLOT"):
            name, time = slot.attrib["TIME_SLOT_ID"], float(slot.get("TIME_VALUE") or -1)
            if 0 <= time < math.inf:
                self._slots[name] = time, time, time
                self._around |= dict.fromkeys(waiting, (last, time))
                waiting, last = [], time
            else:
                waiting.append(name)
        self._around |= dict.fromkeys(waiting, (last, math.inf))

    def _interpolate(self, slots: list[str]) -> None:
        known = [place for place, slot in enumerate(slots) if slot in self._slots]
        for before, after in pairwise([-1, *known, len(slots)]):
            if not (run := slots[before + 1 : after]):
                continue
            start, floor, _ = self._slots[slots[before]] if before >= 0 else self._around[run[0]][:1] * 3
            end, _, ceiling = (
                self._slots[slots[after]] if after < len(slots) else self._around[run[-1]][1:] * 3
            )
            step = (end - start) / (len(run) + 1) if end < math.inf else 1000
            for place, slot in enumerate(run, 1):
                self._slots[slot] = start + place * step, floor, ceiling

    def add_timed(self, annotations: list[Element]) -> list[Element]:
        def start(item: Element) -> str:
            return item.attrib["TIME_SLOT_REF1"]

        def end(item: Element) -> str:
            return item.attrib["TIME_SLOT_REF2"]

        ordered = _in_chains(annotations, start, end)
        self._interpolate(list(dict.fromkeys(slot for item in ordered for slot in (start(item), end(item)))))
        for item in ordered:
            (first, floor, _), (last, _, ceiling) = self._slots[start(item)], self._slots[end(item)]
            self.spans[item.attrib["ANNOTATION_ID"]] = (first, last), (floor, ceiling)
        return ordered

    def add_referring(self, annotations: list[Element]) -> list[Element]:
        ordered = _in_chains(
            annotations, lambda item: item.get("PREVIOUS_ANNOTATION"), lambda item: item.get("ANNOTATION_ID")
        )
        children: dict[str, list[Element]] = {}
        for item in ordered:
            children.setdefault(item.attrib["ANNOTATION_REF"], []).append(item)
        for parent, own in children.items():
            (start, end), known = self.spans[parent]
            edges = [start + (end - start) * place / len(own) for place in range(len(own) + 1)]
            for item, span in zip(own, pairwise(edges), strict=True):
                self.spans[item.attrib["ANNOTATION_ID"]] = span, known
        return ordered


def _tier(element: Element, times: _Times, shift: float) -> Tier:
    def interval(span: Span, label: str) -> Interval:
        return Interval(round((span[0] + shift) / 1000, 6), round((span[1] + shift) / 1000, 6), label)

    annotations = times.add_timed(element.findall("ANNOTATION/ALIGNABLE_ANNOTATION"))
    annotations += times.add_referring(element.findall("ANNOTATION/REF_ANNOTATION"))
    rows = [
        (*times.spans[item.attrib["ANNOTATION_ID"]], item.findtext("ANNOTATION_VALUE", ""))
        for item in annotations
    ]
    rows.sort(key=lambda row: row[0][0])
    return Tier(
        element.attrib["TIER_ID"],
        [interval(span, text) for span, _, text in rows],
        element.get("PARTICIPANT", "").strip(),
        element.get("PARENT_REF", ""),
        anchored=[
            interval(known, " ".join(row[2] for row in run))
            for known, run in groupby(rows, lambda row: row[1])
        ],
    )


def load(path: Path, recording: Path | None = None) -> AnnotationFile:
    root = parse(path)
    with _parsing(path):
        elements, times, shift = root.findall("TIER"), _Times(root), offset(root, recording)
        parents = {element.attrib["TIER_ID"]: element.get("PARENT_REF") for element in elements}

        def depth(name: str | None) -> int:
            return 1 + depth(parents[name]) if name in parents else 0

        by_depth = sorted(elements, key=lambda element: depth(element.get("TIER_ID")))
        tiers = {element: _tier(element, times, shift) for element in by_depth}
    notes = [note.text or "" for note in root.iterfind(f"HEADER/PROPERTY[@NAME='{DRAFT_PROPERTY}']")]
    return AnnotationFile(path, [tiers[element] for element in elements], draft_notes=notes)
