"""What the size of an embedding costs."""

from functools import partial
from statistics import median

from benchmarks.sections.base import Measured, Rows, Run, Section
from benchmarks.tables import markdown
from benchmarks.timing import alternate, worker
from benchmarks.workloads import FEW_WORDS, WORKLOADS


def measure(run: Run) -> Measured:
    with worker() as ours:
        sides = {}
        for name, workload in (("many", WORKLOADS["words"]), ("few", FEW_WORDS)):
            workload.write_archive(archive := run.folder / f"{name}.h5", run.device)
            sides[name] = partial(
                ours, "tnet_side.frames_per_second", workload, archive, run.device, run.precisions[0]
            )
        yield (
            "`words`",
            {
                "frames_per_second": alternate(run.rounds, **sides),
                "peak_host_bytes": ours("tnet_side.peak_memory"),
            },
        )


def table(rows: Rows) -> str:
    lines = []
    for name, row in rows.items():
        many, few = (median(row["frames_per_second"][side]) for side in ("many", "few"))
        lines.append([name, f"{few / many:.2f}", f"{row['peak_host_bytes'] / 1e9:.2f}"])
    return markdown(["workload", "time with 600,000 rows / with 6,000", "peak of host memory, GB"], lines)


VOCABULARY = Section("Vocabulary", ("cpu", "cuda"), measure, table)
