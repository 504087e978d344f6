"""Writing ELAN files. Tiers are added to the source's own XML, so that all else in it stays as it is."""

import heapq
import os
import re
from collections.abc import Iterator, Sequence
from datetime import datetime
from itertools import accumulate, count
from operator import itemgetter
from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

from tnet.formats.annotations import elan
from tnet.formats.annotations.document import Output, Tier, relative_link, with_distinct_names
from tnet.formats.audio.sources import is_video

_TYPE = "tnet"  # the linguistic type of the added tiers, which depend on no other
_SCHEMA = "{http://www.w3.org/2001/XMLSchema-instance}noNamespaceSchemaLocation"
_NOT_XML = re.compile("[\0-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")
#: ELAN chooses its player by these.
_MEDIA_TYPES = {".wav": "audio/x-wav", ".mp4": "video/mp4", ".mpg": "video/mpeg", ".mov": "video/quicktime"}


def _new_document(output: Output) -> Element:
    now = datetime.now().astimezone().isoformat(timespec="seconds")
    root = Element("ANNOTATION_DOCUMENT", AUTHOR="", DATE=now, FORMAT="3.0", VERSION="3.0")
    root.set(_SCHEMA, "http://www.mpi.nl/tools/elan/EAFv3.0.xsd")
    header = SubElement(root, "HEADER", MEDIA_FILE="", TIME_UNITS="milliseconds")
    if recording := output.recording:
        SubElement(
            header,
            "MEDIA_DESCRIPTOR",
            MEDIA_URL=f"file:///{Path(os.path.abspath(recording)).as_posix().lstrip('/')}",  # noqa: PTH100
            MIME_TYPE=_MEDIA_TYPES.get(
                recording.suffix.lower(), "video/*" if is_video(recording) else "audio/*"
            ),
            RELATIVE_MEDIA_URL=relative_link(recording, output.path),
        )
    return root


def _relink(header: Element, source: Path, output: Output) -> None:
    """Let the copy find the linked files that the source finds only by where it lies."""
    for element in header:
        key = {"MEDIA_DESCRIPTOR": "MEDIA_URL", "LINKED_FILE_DESCRIPTOR": "LINK_URL"}.get(element.tag)
        if not key:
            continue
        urls = element.get(key, ""), element.get(f"RELATIVE_{key}", "")
        if any(os.path.isfile(path) for url in urls for path in elan.places(url, output.path.parent)):  # noqa: PTH113
            continue
        paths = [path for url in urls for path in elan.places(url, source.parent)]
        if found := elan.MediaLink([*paths, *(source.parent / path.name for path in paths)], 0).found:
            element.set(f"RELATIVE_{key}", relative_link(found, output.path))


def _insert(root: Element, element: Element, after: Sequence[str]) -> Element:
    """Put an element behind the last one with any of these tags, since the schema fixes their order."""
    root.insert(1 + max(place for place, child in enumerate(root) if child.tag in after), element)
    return element


def _new_numbers(names: Iterator[str]) -> Iterator[int]:
    return count(
        1 + max((int(number) for name in names for number in re.findall(r"\d{1,9}$", name)), default=0)
    )


def _milliseconds(tier: Tier, shift: float) -> Iterator[tuple[int, int, str]]:
    """Give times that ELAN takes: none before 0, each annotation with a length, and none overlapping."""
    covered = 0
    for start, end, label, *_ in sorted(tier.intervals, key=itemgetter(0)):
        if label:
            first = max(covered, round(1000 * start - shift))
            covered = max(first + 1, round(1000 * end - shift))
            yield first, covered, label


def _add_tiers(root: Element, header: Element, tiers: Sequence[Tier], shift: float) -> None:
    order = root.find("TIME_ORDER")
    order = _insert(root, Element("TIME_ORDER"), ["HEADER"]) if order is None else order
    last_used = header.find("PROPERTY[@NAME='lastUsedAnnotationId']")
    last_used = (
        SubElement(header, "PROPERTY", NAME="lastUsedAnnotationId") if last_used is None else last_used
    )
    used = [element.get("ANNOTATION_ID", "") for element in root.iterfind("TIER/ANNOTATION/*")]
    numbers = _new_numbers(iter([*used, (last_used.text or "").strip()]))
    slot_numbers = _new_numbers(slot.get("TIME_SLOT_ID", "") for slot in order)
    slots: list[tuple[float, Element]] = []
    for tier in tiers:
        element = Element("TIER", LINGUISTIC_TYPE_REF=_TYPE, TIER_ID=tier.name)
        element.attrib |= {"PARTICIPANT": tier.participant} if tier.participant else {}
        _insert(root, element, ["TIME_ORDER", "TIER"])
        for *times, label in _milliseconds(tier, shift):
            annotation = SubElement(SubElement(element, "ANNOTATION"), "ALIGNABLE_ANNOTATION")
            annotation.set("ANNOTATION_ID", f"a{next(numbers)}")
            for side, time in enumerate(times, 1):
                annotation.set(f"TIME_SLOT_REF{side}", name := f"ts{next(slot_numbers)}")
                slots.append((time, Element("TIME_SLOT", TIME_SLOT_ID=name, TIME_VALUE=str(time))))
            SubElement(annotation, "ANNOTATION_VALUE").text = label
    last_used.text = str(next(numbers) - 1)
    # ELAN wants the slots in order, and knows one without a value by its neighbours.
    reached = accumulate((float(slot.get("TIME_VALUE") or 0) for slot in order), max)
    merged = heapq.merge(
        zip(reached, order, strict=True), sorted(slots, key=itemgetter(0)), key=itemgetter(0)
    )
    order[:] = [slot for _, slot in merged]
    if root.find(f"LINGUISTIC_TYPE[@LINGUISTIC_TYPE_ID='{_TYPE}']") is None:
        kind = Element(
            "LINGUISTIC_TYPE", GRAPHIC_REFERENCES="false", LINGUISTIC_TYPE_ID=_TYPE, TIME_ALIGNABLE="true"
        )
        _insert(root, kind, ["TIME_ORDER", "TIER", "LINGUISTIC_TYPE"])


def render(output: Output) -> str:
    source = output.source.path if output.source and output.source.path.suffix.lower() == ".eaf" else None
    root = elan.parse(source) if source else _new_document(output)
    header = next(root.iter("HEADER"))
    if source:
        _relink(header, source, output)
    tiers = output.tiers if source else with_distinct_names([*output.source_tiers, *output.tiers])
    _add_tiers(root, header, tiers, elan.offset(root, output.recording))
    if output.draft_note:
        SubElement(header, "PROPERTY", NAME=elan.DRAFT_PROPERTY).text = output.draft_note
    ElementTree.indent(root, "    ")
    text = _NOT_XML.sub(" ", ElementTree.tostring(root, "unicode")).replace("\r", "&#13;")
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{text}\n'
