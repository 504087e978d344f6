"""The self-test passes where the ops are right, and notices where they are not."""

import re
from collections import defaultdict
from dataclasses import replace
from unittest.mock import patch

import pytest

from tests.devices import open_ops
from tests.helpers import ROOT
from tests.host_gpu import cupy, host_gpu
from tnet.backends.cpu.ops import CpuOps
from tnet.backends.cuda.grids import over_sums
from tnet.backends.cuda.kernel import Launch
from tnet.backends.cuda.ops import CudaOps
from tnet.backends.ops import Ops
from tnet.components import pretrained
from tnet.components.base import Component
from tnet.training import self_test

#: No recipe on one process reaches these.
BEYOND_RECIPES = {"all_sum", "all_gather", "penalize", "clamp"}


def test_the_cpu_passes_and_every_op_takes_part(command, monkeypatch):
    ops, used = CpuOps(), set()

    def spy(name, op):
        return lambda *arguments, **named: used.add(name) or op(*arguments, **named)

    for name in Ops.__abstractmethods__:
        monkeypatch.setattr(CpuOps, name, spy(name, getattr(CpuOps, name)))
    status, text, log = command("info", "--self-test", "--device", "cpu")
    assert (status, log) == (0, "".join(f"device: cpu ({each})\n" for each in ops.precisions)), text
    assert [line.split()[:2] for line in text.splitlines()] == [[name, "ok"] for name in self_test.families()]
    assert Ops.__abstractmethods__ - used <= BEYOND_RECIPES, "add a family to tnet/training/self_test.yaml"


@pytest.mark.parametrize("name", self_test.families())
@pytest.mark.parametrize("device", ["host-bf16", "cuda-fp32", "cuda-tf32", "cuda-bf16"])
def test_a_gpu_passes(device, name):
    right, details = self_test.check(self_test.families()[name], {device[-4:]: open_ops(device)})
    assert right, details


def launches_of(families):
    """Every kernel launch that the families record on the stand-in for a GPU, at bf16."""
    with patch.object(Launch, "__init__", autospec=True, side_effect=Launch.__init__) as made:
        for family in families:
            self_test.figures(family, open_ops("host-bf16"))
    return [call.args[0] for call in made.call_args_list]


def test_every_reduction_spans_several_warps():
    launches = launches_of(family for family in self_test.families().values() if family.size == "large")
    threads, reducing = defaultdict(int), set()
    for launch in launches:
        threads[launch.module[0], launch.name] = max(
            threads[launch.module[0], launch.name], launch.geometry.block[0]
        )
    for path in ROOT.glob("tnet/backends/cuda/kernels/*.cu"):
        kernels = re.findall(r"__global__ void (\w+)(.*?)^}", path.read_text(), re.S | re.M)
        reducing |= {(path.stem, name) for name, body in kernels if re.search(r"block_(reduce|sum)", body)}
    assert reducing and [kernel for kernel in reducing if threads[kernel] <= 32] == []


def test_sums_are_tried_in_slices():
    with patch.object(CudaOps, "column_sums", autospec=True, side_effect=CudaOps.column_sums) as summed:
        self_test.figures(self_test.families()["long_sums"], open_ops("host-bf16"))
    assert max(over_sums(call.args[1].shape, by_rows=False).grid[1] for call in summed.call_args_list) > 1


@pytest.mark.posix
def test_a_missing_barrier_between_warps_is_noticed(monkeypatch):
    def without_barriers(code, build=cupy.RawModule):
        reduction = re.search(r"T block_reduce\(.*?^}", code, re.S | re.M)[0]
        if "void weigh(" in code:  # one file is enough, and each must be built again
            code = code.replace(reduction, reduction.replace("__syncthreads();", ""))
        return build(code)

    monkeypatch.setattr(cupy, "RawModule", without_barriers)
    devices = {"bf16": CudaOps(host_gpu(), "bf16")}
    assert self_test.check(self_test.families()["long_attention"], devices)[0], "its rows fit in one warp"
    assert not self_test.check(self_test.families()["wide_attention"], devices)[0]


def test_attention_is_tried_in_several_blocks():
    family = self_test.families()["long_attention"]
    sliced, whole = (
        sum(launch.module[0] == "attention" for launch in launches_of([tried]))
        for tried in (family, replace(family, slice_bytes=None))
    )
    assert sliced > 2 * whole and open_ops("host-bf16").slice_bytes == CudaOps.slice_bytes


def test_every_layer_of_the_pretrained_encoders_is_tried():
    classes = [
        value
        for value in vars(pretrained).values()
        if isinstance(value, type) and issubclass(value, Component)
    ]
    kinds = {layer.kind for layer in classes if layer.__module__ == pretrained.__name__}
    tried = {
        layer["type"]
        for family in self_test.families().values()
        if family.pretrained
        for layer in family.network
    }
    assert kinds and kinds <= tried


@pytest.mark.parametrize("fault", [None, RuntimeError("an illegal address")])
def test_the_first_wrong_family_is_named_and_the_rest_are_tried(command, monkeypatch, fault):
    chosen = {name: self_test.families()[name] for name in ("products", "lstm", "bidirectional", "rbm")}
    monkeypatch.setattr(self_test, "families", lambda: chosen)
    with patch.object(CpuOps, "lstm_cell_gradient", side_effect=fault):
        status, text, log = command("info", "--self-test", "--device", "cpu")
    assert [line.split()[1] for line in text.splitlines()] == ["ok", "WRONG", "WRONG", "ok"]
    assert status == 1 and "wrong is 'lstm'" in log
