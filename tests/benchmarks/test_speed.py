"""The benchmarks: what they count and show, never how long it takes."""

import json
import shutil
from contextlib import nullcontext
from dataclasses import replace
from importlib import import_module
from pathlib import Path

import pytest

from benchmarks import profile_step, speed, steps, tnet_side
from benchmarks.__main__ import BENCHMARKS, main
from benchmarks.commands import call
from benchmarks.sections import precision
from benchmarks.sections.base import Run
from benchmarks.sections.inference import INFERENCE
from benchmarks.sections.start import START
from benchmarks.sections.training import TRAINING
from benchmarks.workloads import RECOGNIZERS
from tests.helpers import ROOT, layer, toy_archive
from tnet.training.assembly import assemble
from tnet.training.recipe.settings import load_recipe


@pytest.fixture
def torch(monkeypatch):
    """PyTorch, kept from tuning the whole process when a peer is imported."""
    torch = pytest.importorskip("torch")
    monkeypatch.setattr("platform.libc_ver", lambda: ("", ""))
    monkeypatch.setattr(torch, "set_flush_denormal", lambda flush: None)
    return torch


@pytest.mark.parametrize("name", BENCHMARKS)
def test_every_benchmark_explains_itself(name, capsys):
    with pytest.raises(SystemExit, match="0"):
        main([name, "--help"])
    assert f"usage: python -m benchmarks {name}" in capsys.readouterr().out


def test_commands_run_without_being_installed_and_a_failure_keeps_its_message(folder):
    assert "demo" in call("tnet-train", "--list", PATH="", PYTHONPATH=str(ROOT))
    with pytest.raises(SystemExit, match=r"status 3\nno good"):
        call("sh", "-c", "echo no good >&2; exit 3")


@pytest.mark.parametrize(("page", "show"), [(speed.PAGE, speed.measured), (speed.SUMMARY, speed.summarized)])
def test_the_pages_show_the_stored_figures_and_no_empty_section(page, show):
    text, results = page.read_text("utf-8"), json.loads(speed.RESULTS.read_text())
    assert text == speed.filled(page, results)
    assert "### Training" in text and "Not measured" not in text
    assert all(show(results, device) in text for device in results)


def test_a_section_without_figures_says_so():
    results = {"cuda": {"machines": {"precision": "a GPU"}, "precision": {"fp32": 0.6, "bf16": 0.595}}}
    text = speed.tables(results, "cuda", ["precision", "start"])
    measured, missing = text.split("### Start")
    assert "59.50%" in measured and "-0.50" in measured and "Not measured" not in measured
    assert "Not measured" in missing


@pytest.mark.parametrize("machines", [{"machines": {"precision": "another", "start": "another"}}, {}])
def test_another_machine_replaces_only_the_section_that_it_measures(monkeypatch, folder, capsys, machines):
    path, start = folder / "figures.json", {"`demo`": {"seconds": 0.5, "seconds_in_passes": 0.25}}
    path.write_text(json.dumps({"cpu": machines | {"precision": {"fp32": 0.6, "bf16": 0.5}, "start": start}}))
    monkeypatch.setattr(
        precision, "PRECISION", replace(precision.PRECISION, measure=lambda _: [("fp32", 0.7)])
    )
    monkeypatch.setattr("benchmarks.sections.start.START", replace(START, measure=lambda _: []))
    monkeypatch.setattr(speed, "isolated", lambda *_: "cpu")
    main(["speed", "precision", "start", "--json", str(path)])
    assert json.loads(path.read_text())["cpu"] == {
        "machines": machines.get("machines", {}) | {"precision": speed.machine("cpu")},
        "precision": {"fp32": 0.7},
        "start": start,
    }
    assert ("on another." if machines else "not recorded") in capsys.readouterr().out


def test_the_profile_lists_the_real_step_beside_its_floor(ops, folder):
    recipe = {
        "data": {"train": toy_archive(folder / "data.h5"), "valid": 0.2},
        "network": ["normalize", layer("linear", units=5), "sigmoid", "linear", "softmax"],
        "sgd": {"batch_size": 16},
    }
    step = steps.first_step(load_recipe(recipe), ops)
    # The lower layer has no product for the derivative of its input.
    assert sum(each.flops for each in step.calls) == 2 * 16 * (2 * 4 * 5 + 3 * 5 * 3)
    assert "record" not in vars(ops)

    report = profile_step.report(step, steps.Rates(flops=1e3, bytes=1e4), rounds=1)
    cells = [[cell.strip() for cell in line.split("|")[1:]] for line in report.splitlines()[4:]]
    floors = {name: (int(calls), float(floor)) for name, calls, _, floor, *_ in cells}
    assert floors["matmul 16x4 @ 4x5"] == (1, 2 * 16 * 4 * 5)
    assert floors["activate 16x5"] == (1, 4 * (2 * 16 * 5 + 5) / 10)
    assert floors["the step"][0] == len(step.calls) - 1
    measured = steps.rates(ops, 8)
    assert measured.flops > 0 and measured.bytes > 0


def test_the_peer_computes_the_same_with_onednn(torch, monkeypatch):
    peer, calls, gradients = import_module("benchmarks.peers.torch_peer"), [], []
    monkeypatch.setattr(peer, "_multiply", lambda *a, real=peer._multiply: calls.append(mode) or real(*a))
    torch.manual_seed(0)
    model, x = peer.MODELS["mlp"](), torch.randn(8, 598)
    for mode in ("oneDNN", "eager"):
        with peer.products_of(mode):
            gradients.append(torch.autograd.grad(model(x).square().sum(), list(model.parameters())))
    assert calls == ["oneDNN"] * 5
    torch.testing.assert_close(*gradients, atol=1e-4, rtol=1e-4)


def test_recognizers_stay_out_of_the_mean_and_bf16_stands_beside_fp32():
    def row(precision, ours):
        floors = ("step_seconds", "share_in_products", "step_flops", "step_bytes", "flops_per_second")
        speeds = {"precision": precision, "frames_per_second": {"tnet": [ours], "eager": [100]}}
        return speeds | dict.fromkeys((*floors, "copy_bytes_per_second"), 1)

    rows = {"`dnn`": row("fp32", 120), "`dnn`, bf16": row("bf16", 210), "`tdnnf`": row("fp32", 900)}
    table = TRAINING.table(rows).partition("\n\n")[0]
    cells = [[cell.strip() for cell in line.split("|")[1:-1]] for line in table.splitlines()]
    found = {name: rest for name, *rest in cells}
    assert found["geometric mean, fp32"][2] == "1.20" and found["`dnn`, bf16"][-1] == "1.75"


@pytest.mark.parametrize(("name", "narrow_biases"), [("tdnnf", 96), ("conformer", 0)])
def test_the_peers_recognizer_has_the_same_weights(torch, folder, name, narrow_biases):
    workload = replace(RECOGNIZERS[name], blocks=1, cpu_steps=3)
    workload.write_archive(folder / "data.h5", "cpu")
    network = assemble(load_recipe(workload.recipe(folder / "data.h5", 1))).network
    ours = sum(each.value.size for layer in network.layers for each in layer.learning())
    theirs = sum(
        each.numel() for each in import_module("benchmarks.peers.ctc_peer").Network(workload).parameters()
    )
    assert ours == theirs + narrow_biases


def test_the_peers_masks_stay_within_their_limits(torch):
    torch.manual_seed(0)
    frames = torch.tensor([50, 300] * 100)
    masked = import_module("benchmarks.peers.ctc_peer").spec_augment(torch.ones(200, 300, 40), frames) == 0
    times, bands = masked.all(2), masked.all(1).sum(1)
    assert not times[::2, 50:].any() and 5 < times[::2].sum(1).max() <= 10
    assert 20 < times[1::2].sum(1).max() <= 40 and 7 < bands.max() <= 14


def test_the_peers_recognizer_learns(torch):
    peer = import_module("benchmarks.peers.ctc_peer")
    torch.manual_seed(0)
    trainer = peer.Trainer(replace(RECOGNIZERS["conformer"], blocks=1), "eager", "cpu", "fp32")
    batch = peer.Batch(
        torch.randn(2, 30, 40), torch.tensor([30, 25]), torch.tensor([1, 2, 3]), [10, 9], [2, 1]
    )
    (step,), losses = trainer.steps([batch]), []
    for _ in range(6):
        trainer.total_loss.zero_()
        step()
        losses.append(float(trainer.total_loss))
    assert losses[-1] < losses[0] / 2


def test_a_mode_that_fails_is_named_and_costs_no_other_figure(monkeypatch, folder):
    def measured(name, *arguments):
        if "compiled" in arguments:
            raise RuntimeError("no compiler")
        return {"floors": (1, 1, 1, 1), "rates": (1, 1)}.get(name.rpartition(".")[2], 100)

    monkeypatch.setattr("benchmarks.sections.training.worker", lambda: nullcontext(measured))
    rows = {}
    with pytest.raises(SystemExit, match="compiled on dnn"):
        rows.update(TRAINING.measure(Run("cpu", ["bf16"], 1, ["dnn"], folder)))
    assert "100 (eager; compiled failed)" in TRAINING.table(rows)


def test_inference_saves_a_recognizer_after_a_network_with_priors(monkeypatch, folder):
    saved = []

    def measured(name, *arguments):
        if name == "tnet_side.save_untrained":
            tnet_side.save_untrained(*arguments)
            saved.append(arguments[-1])
        return 100

    monkeypatch.setattr("benchmarks.sections.inference.worker", lambda: nullcontext(measured))
    rows = dict(INFERENCE.measure(Run("cpu", ["fp32"], 1, ["cnn", "conformer"], folder)))
    assert list(rows) == ["`cnn`", "`conformer`"]
    assert [path.exists() for path in saved] == [True, True]


def test_figures_from_several_calls_are_published_together(monkeypatch, folder):
    for name in ("PAGE", "SUMMARY", "RESULTS"):
        monkeypatch.setattr(speed, name, Path(shutil.copy(getattr(speed, name), folder)))
    before = json.loads(speed.RESULTS.read_text())["cpu"]
    for name, accuracy in (("fp32", 0.5), ("bf16", 0.625)):
        figures = {"cuda": {"machines": {"precision": "a card"}, "precision": {name: accuracy}}, "stages": {}}
        Path(name).write_text(json.dumps(figures))
    main(["publish", "fp32", "bf16"])
    assert "+12.50" in speed.PAGE.read_text() and json.loads(speed.RESULTS.read_text())["cpu"] == before


def test_the_manual_shows_a_device_once_it_has_figures():
    results = json.loads(speed.RESULTS.read_text())
    cpu = results["cpu"]
    assert "has not been measured" in speed.filled(speed.SUMMARY, {"cpu": cpu})
    card = {"machines": {"training": "a card; a host; numpy 2"}, "training": cpu["training"]}
    text = speed.filled(speed.SUMMARY, {"cpu": cpu, "cuda": card})
    assert "On a card; a host:" in text and "has not been measured" not in text
