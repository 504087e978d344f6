"""The measuring scripts: what they count and show, never how long it takes."""

import importlib
import json
from dataclasses import replace

import pytest

from tests.helpers import ROOT, layer, toy_archive
from tnet.training.assembly import assemble
from tnet.training.recipe.settings import load_recipe


@pytest.fixture
def script(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "scripts")
    return importlib.import_module


def test_the_page_shows_the_stored_figures(script):
    benchmark = script("benchmark")
    page, results = benchmark.PAGE.read_text(), json.loads(benchmark.RESULTS.read_text())
    assert page == benchmark.filled(page, results)
    assert all(benchmark.tables(results, device) in page for device in ("cpu", "cuda"))


def test_a_section_without_figures_says_so_beside_its_target(script):
    results = {"cuda": {"machines": {"precision": "a GPU"}, "precision": {"fp32": 0.6, "bf16": 0.595}}}
    text = script("benchmark").tables(results, "cuda", ["precision", "start"])
    measured, missing = text.split("### Start")
    assert "59.50%" in measured and "-0.50" in measured and "Not measured" not in measured
    assert "Target: 1.2 s" in missing and "Not measured" in missing


def test_another_machine_replaces_only_the_section_that_it_measures(script, monkeypatch, folder):
    benchmark, path, old = script("benchmark"), folder / "figures.json", {"fp32": 0.6, "bf16": 0.5}
    machines = dict.fromkeys(("precision", "start"), "another")
    path.write_text(json.dumps({"cpu": {"machines": machines, "precision": old, "start": old}}))
    section = replace(benchmark.SECTIONS["precision"], measure=lambda run: [("fp32", 0.7)])
    monkeypatch.setitem(benchmark.SECTIONS, "precision", section)
    monkeypatch.setattr(benchmark, "isolated", lambda *_: "cpu")
    monkeypatch.setattr("sys.argv", ["benchmark.py", "precision", "--json", str(path)])
    benchmark.main()
    machines["precision"] = benchmark.machine("cpu")
    assert json.loads(path.read_text())["cpu"] == {
        "machines": machines,
        "precision": {"fp32": 0.7},
        "start": old,
    }


def test_the_profile_lists_the_real_step_beside_its_floor(ops, script, folder):
    steps = script("measuring.steps")
    recipe = {
        "data": {"train": toy_archive(folder / "data.h5"), "valid": 0.2},
        "network": ["normalize", layer("linear", units=5), "sigmoid", "linear", "softmax"],
        "sgd": {"batch_size": 16},
    }
    step = steps.first_step(load_recipe(recipe), ops)
    # The lower layer has no product for the derivative of its input.
    assert sum(each.flops for each in step.calls) == 2 * 16 * (2 * 4 * 5 + 3 * 5 * 3)
    assert "record" not in vars(ops)

    report = script("profile_step").report(step, steps.Rates(flops=1e3, bytes=1e4), rounds=1)
    cells = [[cell.strip() for cell in line.split("|")[1:]] for line in report.splitlines()[4:]]
    floors = {name: (int(calls), float(floor)) for name, calls, _, floor, *_ in cells}
    assert floors["matmul 16x4 @ 4x5"] == (1, 2 * 16 * 4 * 5)
    assert floors["activate 16x5"] == (1, 4 * (2 * 16 * 5 + 5) / 10)
    assert floors["the step"][0] == len(step.calls) - 1
    measured = steps.rates(ops, 8)
    assert measured.flops > 0 and measured.bytes > 0


def test_the_peer_computes_the_same_with_onednn(script, monkeypatch):
    torch = pytest.importorskip("torch")
    # Importing the peer would tune the whole process.
    monkeypatch.setattr("platform.libc_ver", lambda: ("", ""))
    monkeypatch.setattr(torch, "set_flush_denormal", lambda flush: None)
    peer, calls, gradients = script("measuring.torch_peer"), [], []
    monkeypatch.setattr(peer, "_multiply", lambda *a, real=peer._multiply: calls.append(mode) or real(*a))
    torch.manual_seed(0)
    model, x = peer.MODELS["mlp"](), torch.randn(8, 598)
    for mode in ("oneDNN", "eager"):
        with peer.products_of(mode):
            gradients.append(torch.autograd.grad(model(x).square().sum(), list(model.parameters())))
    assert calls == ["oneDNN"] * 5
    torch.testing.assert_close(*gradients, atol=1e-4, rtol=1e-4)


def test_recognizers_stay_out_of_the_mean_and_bf16_stands_beside_fp32(script):
    def row(precision, ours):
        floors = ("step_seconds", "share_in_products", "step_flops", "step_bytes", "flops_per_second")
        speeds = {"precision": precision, "frames_per_second": {"tnet": [ours], "eager": [100]}}
        return speeds | dict.fromkeys((*floors, "copy_bytes_per_second"), 1)

    rows = {"`dnn`": row("fp32", 120), "`dnn`, bf16": row("bf16", 210), "`tdnnf`": row("fp32", 900)}
    table = script("measuring.sections.training").TRAINING.table(rows).partition("\n\n")[0]
    cells = [[cell.strip() for cell in line.split("|")[1:-1]] for line in table.splitlines()]
    found = {name: rest for name, *rest in cells}
    assert found["geometric mean, fp32"][2] == "1.20" and found["`dnn`, bf16"][-1] == "1.75"


@pytest.mark.parametrize(("name", "narrow_biases"), [("tdnnf", 96), ("conformer", 0)])
def test_the_peers_recognizer_has_the_same_weights(script, monkeypatch, folder, name, narrow_biases):
    torch = pytest.importorskip("torch")
    monkeypatch.setattr("platform.libc_ver", lambda: ("", ""))
    monkeypatch.setattr(torch, "set_flush_denormal", lambda flush: None)
    workload = replace(script("measuring.workloads").RECOGNIZERS[name], blocks=1, cpu_steps=3)
    workload.write_archive(folder / "data.h5", "cpu")
    network = assemble(load_recipe(workload.recipe(folder / "data.h5", 1))).network
    ours = sum(each.value.size for layer in network.layers for each in layer.learning())
    theirs = sum(each.numel() for each in script("measuring.ctc_peer").Network(workload).parameters())
    assert ours == theirs + narrow_biases
