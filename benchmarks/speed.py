"""Measure tnet beside its peers, print the tables and write JSON. README.md gives the method."""

import argparse
import json
import os
import platform
import re
import sys
import tempfile
import textwrap
import time
from collections.abc import Iterable
from importlib.metadata import distributions
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from benchmarks.sections.base import Rows, Run, Section
from benchmarks.timing import isolated
from benchmarks.workloads import WORKLOADS

#: Where in `benchmarks.sections` each section is.
SECTIONS = {
    "commands": "whole_commands:COMMANDS",
    "training": "training:TRAINING",
    "bf16": "training:BF16",
    "avx2": "training:AVX2",
    "precision": "precision:PRECISION",
    "operators": "single_ops:OPERATORS",
    "vocabulary": "vocabulary:VOCABULARY",
    "streaming": "streaming:STREAMING",
    "start": "start:START",
    "shards": "shards:SHARDS",
    "inference": "inference:INFERENCE",
    "nnet3": "nnet3:NNET3",
    "alignment": "alignment:ALIGNMENT",
    "encoder": "encoder:SPEED",
    "hour": "encoder:HOUR",
}
#: The page with every table, and the manual's page, which has the first table of some sections.
PAGE = Path(__file__).with_name("README.md")
SUMMARY = Path(__file__).parents[1] / "docs/performance.md"
RESULTS = SUMMARY.with_suffix(".json")
_SUMMARIZED = ("commands", "training", "alignment")
_PACKAGES = re.compile(r"tnet|numpy|numba|torch|onnxruntime.*|cupy.*")
_PAGE_WIDTH = 115
_UNMEASURED = "Speed on this kind of device has not been measured."


def load_section(name: str) -> Section:
    """Import one section, so that it runs without the libraries that only the others need."""
    section: Section = resolve_name(f"benchmarks.sections.{SECTIONS[name]}")
    return section


def machine(device: str) -> str:
    """Describe the device, the processor and the versions of the libraries that matter."""
    details = Path("/proc/cpuinfo")
    name = re.search(r"model name\s*: (.*)", details.read_text()) if details.exists() else None
    versions = sorted(
        {f"{found.name} {found.version}" for found in distributions() if _PACKAGES.fullmatch(found.name)}
    )
    parts = [f"{name[1] if name else platform.machine()}, {os.cpu_count()} cores", ", ".join(versions)]
    return "; ".join(parts if device == "cpu" else [device, *parts])


def tables(results: dict[str, Any], device: str, names: Iterable[str] = SECTIONS) -> str:
    """Return the named sections that apply to a device, as Markdown."""
    own, parts = results.get(device, {}), []
    for name in names:
        section = load_section(name)
        if device not in section.devices:
            continue
        parts.append(f"### {section.title}")
        if name in own:
            where = own.get("machines", {}).get(name, "a machine that was not recorded")
            parts += [section.table(own[name]), textwrap.fill(f"Measured on {where}.", _PAGE_WIDTH)]
        else:
            parts.append("**Not measured.**")
    return "\n\n".join(parts)


def measured(results: dict[str, Any], device: str) -> str:
    """Return the tables of the sections that have figures for a device."""
    return tables(results, device, [name for name in SECTIONS if name in results.get(device, {})])


def summarized(results: dict[str, Any], device: str) -> str:
    """Return the first table of the sections that the manual shows, each headed by its hardware."""
    own, parts = results.get(device, {}), []
    for name in _SUMMARIZED:
        if name in own:
            section, hardware = load_section(name), own["machines"][name].rsplit("; ", 1)[0]
            parts += [f"### {section.title}", f"On {hardware}:", section.table(own[name]).split("\n\n")[0]]
    return "\n\n".join(parts)


def filled(page: Path, results: dict[str, Any]) -> str:
    """Return the text of `PAGE` or `SUMMARY` with each device's tables between its two marks."""
    show = summarized if page == SUMMARY else measured
    return re.sub(
        r"(<!-- (cpu|cuda) -->\n).*?(<!-- end -->)",
        lambda match: f"{match[1]}\n{show(results, match[2]) or _UNMEASURED}\n\n{match[3]}",
        page.read_text("utf-8"),
        flags=re.DOTALL,
    )


def merge(own: dict[str, Any], name: str, measured_on: str, rows: Rows) -> None:
    """Add rows to a section of one device's figures. Those of another machine go, as they do not compare."""
    machines = own.setdefault("machines", {})
    kept = own.get(name, {}) if machines.get(name) == measured_on else {}
    machines[name], own[name] = measured_on, {**kept, **rows}


def save(results: dict[str, Any], path: Path) -> None:
    """Write the figures, and also the two pages if they are the published ones."""
    path.write_text(json.dumps(results, indent=1) + "\n")
    if path == RESULTS:
        for page in (PAGE, SUMMARY):
            page.write_text(filled(page, results), "utf-8")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "sections", nargs="*", metavar="SECTION", help=f"{', '.join(SECTIONS)} (default: all)"
    )
    parser.add_argument(
        "--workloads", nargs="+", choices=WORKLOADS, default=list(WORKLOADS), help="default: all"
    )
    parser.add_argument("--device", choices=("auto", "cpu", "cuda"), default="auto")
    parser.add_argument(
        "--precision",
        nargs="+",
        choices=("fp32", "tf32", "bf16"),
        help="default: fp32 on the CPU, tf32 and bf16 on a GPU",
    )
    length = parser.add_mutually_exclusive_group()
    length.add_argument("--rounds", type=int, default=3, help="how often the sides take turns (default: 3)")
    length.add_argument("--quick", dest="rounds", action="store_const", const=1, help="one round")
    output = parser.add_mutually_exclusive_group()
    output.add_argument(
        "--json",
        type=Path,
        default=Path("benchmark.json"),
        help="to merge the figures into (default: benchmark.json)",
    )
    output.add_argument("--publish", action="store_true", help="merge them into the published pages")


def run(arguments: argparse.Namespace) -> None:
    for unknown in set(arguments.sections) - set(SECTIONS):
        arguments.error(f"there is no section '{unknown}'; choose among {', '.join(SECTIONS)}")
    if arguments.rounds < 1:
        arguments.error("--rounds must be 1 or more")
    began = time.perf_counter()
    description = isolated("tnet_side.describe_device", arguments.device)
    device = "cpu" if description == "cpu" else "cuda"
    precisions = arguments.precision or (["fp32"] if device == "cpu" else ["tf32", "bf16"])
    path = RESULTS if arguments.publish else arguments.json
    results = json.loads(path.read_text()) if path.exists() else {}
    own, here = results.setdefault(device, {}), machine(description)
    names = [name for name in arguments.sections or SECTIONS if device in load_section(name).devices]
    for name in names:
        with tempfile.TemporaryDirectory() as folder:
            settings = Run(device, precisions, arguments.rounds, arguments.workloads, Path(folder))
            for row, figures in load_section(name).measure(settings):
                print(f"{time.perf_counter() - began:4.0f} s  {name}: {row}", file=sys.stderr)
                merge(own, name, here, {row: figures})
                save(results, path)  # after each row, so that a run that is cut short leaves its figures
    print(tables(results, device, names))
