"""Whether the faster precisions still learn as well."""

from benchmarks.sections.base import Measured, Rows, Run, Section
from benchmarks.tables import markdown
from benchmarks.timing import worker


def measure(run: Run) -> Measured:
    with worker() as ours:
        for precision in dict.fromkeys(("fp32", *run.precisions)):
            yield precision, ours("tnet_side.demo_accuracy", run.device, precision)


def table(rows: Rows) -> str:
    lines = [[name, f"{own:.2%}", f"{100 * (own - rows['fp32']):+.2f}"] for name, own in rows.items()]
    return markdown(["precision", "the demo's accuracy", "points from fp32"], lines)


PRECISION = Section(
    "Precision",
    ("cpu", "cuda"),
    measure,
    table,
)
