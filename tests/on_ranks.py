"""What the tests run under mpiexec: many runs in one launch, since a launch takes seconds."""

import json
import signal
import sys
from pathlib import Path

import pytest

from tests.devices import open_ops
from tests.host_gpu import nccl
from tests.runs import signal_at
from tnet.training.loop import runner as passes
from tnet.training.mpi import joined, open_own
from tnet.training.recipe.settings import load_recipe
from tnet.training.trainer import run_recipe

with joined() as everyone:
    cpu = open_own(everyone, "cpu", "fp32")
    for name, overrides in json.loads(sys.argv[1]).items():
        ops = open_ops("host") if "GPU" in name else cpu
        if "GPU" in name:
            ops.join(cpu.ranks, nccl.Library(cpu.ranks))
        for pauses in (3, 4) * ("stopped" in name):
            with pytest.MonkeyPatch.context() as patch, pytest.raises(SystemExit):
                patch.setattr(passes, "SECONDS_BETWEEN_PAUSES", 0)
                if cpu.ranks.rank == 1:
                    signal_at(patch, pauses, signal.SIGTERM)
                run_recipe(load_recipe("r.yaml", overrides), Path(name), ops, resume=True)
        network = run_recipe(load_recipe("r.yaml", overrides), Path(name), ops, resume=True)
        assert len(set(cpu.ranks.allgather(network.checksum()))) == 1, f"the ranks drifted apart in {name}"
