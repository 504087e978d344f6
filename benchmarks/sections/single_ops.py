"""Reductions, pooling and fusion on their own."""

from benchmarks.sections.base import Measured, Rows, Run, Section
from benchmarks.tables import markdown
from benchmarks.timing import worker
from benchmarks.workloads import POOLINGS


def measure(run: Run) -> Measured:
    with worker() as ours, worker() as theirs:
        copy_rate = max(
            ours("tnet_side.rates", run.device, "fp32")[1], theirs("peers.torch_peer.copy_rate", run.device)
        )
        for kind, cases in ours("operators.reductions", run.device, copy_rate).items():
            worst = {
                key: min(case[key] for case in cases.values()) for key in ("share_of_copy_rate", "ratio")
            }
            yield f"{kind}, worst", worst | {"to": "NumPy" if run.device == "cpu" else "CuPy", "cases": cases}
        for name in POOLINGS:
            seconds, traffic = ours("operators.pooling", name, run.device)
            ratio = theirs("peers.torch_peer.pooling_seconds", name, run.device) / seconds
            yield (
                f"{name} max pooling",
                {"share_of_copy_rate": traffic / seconds / copy_rate, "ratio": ratio, "to": "PyTorch"},
            )
        for name, ratio in ours("operators.fusion", run.device).items():
            yield f"fused {name}", {"share_of_copy_rate": None, "ratio": ratio, "to": "unfused"}


def table(rows: Rows) -> str:
    lines = []
    for name, row in rows.items():
        share = row["share_of_copy_rate"]
        lines.append([name, "" if share is None else f"{share:.0%}", f"{row['ratio']:.2f}", row["to"]])
    return markdown(["operator", "share of the copy rate", "speed ratio", "to"], lines)


OPERATORS = Section(
    "Operators",
    ("cpu", "cuda"),
    measure,
    table,
)
