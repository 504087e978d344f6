"""Whole runs on small data."""

import copy
import logging
import weakref

import numpy as np
import pytest
import yaml

from tests.devices import open_ops
from tests.helpers import (
    forward,
    gradients,
    layer,
    make_network,
    one_pass,
    reference_forward,
    toy_archive,
    train,
    utterances,
    values,
    write_archive,
)
from tests.host_gpu import graph_of
from tests.runs import DEEP, VARIANTS, same_bits
from tnet import TnetError
from tnet.engine.objectives.base import Score
from tnet.engine.optimizers.base import Rule
from tnet.formats.networks import read_network, write_network
from tnet.training.assembly import assemble
from tnet.training.learner import Learner
from tnet.training.loop.scoring import score_archive
from tnet.training.recipe.settings import load_recipe
from tnet.training.trainer import Trainer


def test_equal_seeds_give_equal_bits(ops, recipe, folder):
    recipe["network"], recipe["data"]["valid"] = DEEP, 0.2
    first, second, other = (
        train(ops, recipe, folder / name, f"seed={name[0]}")[0] for name in ("1a", "1b", "2")
    )
    assert same_bits(first, second) and not same_bits(first, other)
    assert (folder / "1a/final.nnet").read_bytes() == (folder / "1b/final.nnet").read_bytes()


@pytest.mark.parametrize("extra", VARIANTS.values(), ids=VARIANTS)
def test_a_gpu_learns_what_the_cpu_learns(cuda_ops, recipe, folder, extra):
    # Smooth layers only: at ReLU's kink, a rounding error switches a whole derivative on or off.
    recipe["network"] = ["tanh" if each == "relu" else each for each in DEEP]
    recipe["schedule"]["score"] = "loss"  # by accuracy, one frame can make another epoch the best
    (expected, on_cpu), (got, on_gpu) = (
        train(each, recipe, folder / name, *extra)
        for name, each in (("cpu", open_ops("cpu")), ("GPU", cuda_ops))
    )
    tolerance = {"fp32": 1e-4, "tf32": 1e-2, "bf16": 5e-2}[cuda_ops.description[-5:-1]]
    assert on_gpu[-1]["valid_loss"] == pytest.approx(on_cpu[-1]["valid_loss"], rel=tolerance)
    assert on_gpu[-1]["valid_loss"] < 0.97 * on_gpu[0]["valid_loss"]
    for ours, theirs in zip(values(got), values(expected), strict=True):
        np.testing.assert_allclose(ours, theirs, atol=tolerance)


def test_a_step_is_one_graph_with_one_kernel_between_products(recipe):
    blocks = [
        layer("discrete_linear", blocks=5, units=40),
        "relu",
        layer("discrete_linear", inputs=[9, 31], outputs=[3, 5]),
    ]
    recipe["network"] = [
        layer("splice", context=1),
        "normalize",
        layer("linear", units=40),
        "sigmoid",
        *blocks,
        "linear",
        "softmax",
    ]
    loaded = load_recipe(recipe)
    graph = graph_of(Trainer(assemble(loaded), open_ops("host-bf16")).plans[0][1])
    main = [node.work.kernel for node in graph.nodes if node.stream.priority < 0]
    assert " ".join(main) == (
        "advance gather cublas activate cublas activate grouped_matmul activate cublas cross_entropy "
        "cublas grouped_matmul activation_gradient cublas activation_gradient"
    )
    assert len(graph.nodes) - len(main) == 4 + 2  # each layer's gradient; all sums; all updates


@pytest.mark.parametrize("clip_norm", [None, 0.05, 100.0])
def test_the_update_follows_its_formula_through_a_short_last_batch(ops, clip_norm):
    random = np.random.default_rng(0)
    features, labels = random.normal(size=(11, 3)), random.integers(-1, 4, 11)
    entries = [
        layer("shared_linear", instances=3, units=6, learning_rate_factor=2),
        layer("linear", units=4),
        "softmax",
    ]
    network, expected = make_network(3, entries), make_network(3, entries)
    rate, momentum, decay, batch = 0.3, 0.8, 0.1, 4
    velocities = dict.fromkeys(expected.parameters(), 0)
    for start in range(0, 11, batch):
        part = slice(start, start + batch)
        data = utterances([len(labels[part])], features=features[part], labels=labels[part])
        found = gradients(open_ops("cpu"), expected, data, (batch, 1))
        norm = np.sqrt(sum((each**2).sum() for each in found.values())) / batch
        for each, factor, instances in zip(expected.layers, (2, 1), (3, 1), strict=False):
            for name, parameter in each.parameters.items():
                velocities[parameter] = momentum * velocities[parameter] + found[parameter] * min(
                    1, (clip_norm or norm) / norm
                )
                parameter.value -= factor * rate * (1 - momentum) / batch / instances * velocities[parameter]
                parameter.value *= 1 - factor * rate * decay * (name == "weights")
    data = utterances([11], features=features, labels=labels)
    score = one_pass(ops, network, data, (batch, 1), Rule(batch, momentum, decay, clip_norm), rate)
    assert score.frames == (labels >= 0).sum()
    for got, wanted in zip(values(network), values(expected), strict=True):
        np.testing.assert_allclose(got, wanted, atol=1e-5)


def test_decay_too_small_for_float32_alone_still_acts(ops):
    def trained(decay):
        random, network = np.random.default_rng(0), make_network(40, [layer("linear", units=40)])
        data = utterances([100], features=random.normal(size=(100, 40)), targets=np.zeros((100, 40)))
        one_pass(ops, network, data, (1, 1), Rule(1, 0, decay), rate=1e-4, objective="mse")
        return np.abs(network.layers[0].weights.value.astype(np.float64)).sum()

    assert 1 - trained(2e-4) / trained(0) == pytest.approx(100 * 1e-4 * 2e-4, rel=0.2)


def test_scores_weigh_frames_and_skip_ignored_ones(ops, folder):
    random, network = (
        np.random.default_rng(0),
        make_network(4, [layer("linear", units=5), layer("block_softmax", sizes=[2, 3])]),
    )
    features, weights = random.normal(size=(50, 4)), random.integers(3, size=50) / 2
    labels = np.stack([random.integers(-1, 2, 50), random.integers(-1, 3, 50)], axis=1)
    y = np.split(reference_forward(network, features, [50]), [2], axis=1)
    losses = np.stack([-np.log(y[task][np.arange(50), labels[:, task]]) for task in (0, 1)], axis=1)
    right = np.stack([y[task].argmax(axis=1) for task in (0, 1)], axis=1) == labels
    counted = weights[:, None] * (labels >= 0)
    score = score_archive(
        ops, network, folder / write_archive("a.h5", features=features, labels=labels, weights=weights)
    )
    assert score.loss == pytest.approx((losses * counted).sum() / counted.max(axis=1).sum(), rel=1e-5)
    assert score.accuracy == pytest.approx((right * counted).sum() / counted.sum())
    assert score.frames == counted.any(axis=1).sum()


def test_normalize_is_estimated_from_the_training_frames_alone(ops, recipe, folder):
    features = np.random.default_rng(0).normal([0, 1e4, -3, 0], [1, 2, 1e-3, 0], (2500, 4)).astype(np.float32)
    features[:, 3] = 1234.567
    toy_archive("train.h5", frames=2500, features=features)
    recipe["network"] = [
        "normalize",
        layer("splice", context=1),
        layer("linear", units=2),
        "normalize",
        "linear",
        "softmax",
    ]
    network, _ = train(ops, recipe, folder / "run", "schedule.epochs=0")
    shift, scale = values(network)[:2]
    np.testing.assert_allclose(shift, -features.mean(axis=0, dtype=float), rtol=1e-6, atol=1e-6)
    np.testing.assert_allclose(scale, [*(1 / features.std(axis=0, dtype=float)[:3]), 1], rtol=1e-5)
    hidden = forward(ops, network.up_to("normalize2"), features, [250] * 10)
    np.testing.assert_allclose([hidden.mean(axis=0), hidden.std(axis=0)], [[0, 0], [1, 1]], atol=1e-4)


def test_newbob_goes_back_to_the_best_network(ops, recipe, folder):
    network, metrics = train(
        ops, recipe, folder / "run", "schedule={epochs: 9, score: loss}", "sgd.learning_rate=12"
    )
    accepted = [each for each in metrics if each["accepted"]]
    assert 0 < len(accepted) < len(metrics) < 9
    assert metrics[-1]["learning_rate"] < 12
    for each in (network, read_network(folder / "run/final.h5"), read_network(folder / "run/final.nnet")):
        assert score_archive(ops, each, folder / "valid.h5").loss == min(
            line["valid_loss"] for line in accepted
        )


def test_a_rejected_epoch_leaves_no_trace(recipe, folder, monkeypatch):
    ops, recipe["sgd"]["shuffle"] = open_ops("cpu"), False
    halved, _ = train(ops, recipe, folder / "halved", "sgd.learning_rate=0.25", "schedule.epochs=1")
    figures = iter([0.5, 0.4, 0.6])
    monkeypatch.setattr(Learner, "validate", lambda *_: Score(1.0, next(figures), 200))
    retried, metrics = train(ops, recipe, folder / "retried", "schedule={type: newbob, epochs: 2}")
    assert [each["accepted"] for each in metrics] == [False, True]
    assert same_bits(halved, retried)


def test_cosine_and_warmup(recipe, folder):
    ops = open_ops("cpu")
    _, metrics = train(ops, recipe, folder / "cosine", "schedule={type: cosine, epochs: 4}")
    assert [each["learning_rate"] for each in metrics] == pytest.approx(
        [0.5, 0.42678, 0.25, 0.07322], abs=1e-5
    )
    one_step = ["sgd.batch_size=200", "schedule.epochs=1"]
    warm, _ = train(ops, recipe, folder / "warm", *one_step, "schedule.warmup=4")
    slow, _ = train(ops, recipe, folder / "slow", *one_step, "sgd.learning_rate=0.125")
    assert same_bits(warm, slow)


def test_shuffling_changes_the_order_and_loses_no_frame(recipe, folder):
    ops, recipe["network"] = open_ops("cpu"), DEEP
    still = [
        train(ops, recipe, folder / f"s{flag}", "sgd.learning_rate=0", f"sgd.shuffle={flag}")[1]
        for flag in (0, 1)
    ]
    assert {each["frames"] for metrics in still for each in metrics} == {200}
    assert still[0][0]["train_loss"] == pytest.approx(still[1][0]["train_loss"], rel=1e-6)
    assert not same_bits(
        *(train(ops, recipe, folder / f"m{flag}", f"sgd.shuffle={flag}")[0] for flag in (0, 1))
    )


def test_a_frozen_file_stays_as_it_is_but_is_not_saved_as_frozen(recipe, folder):
    front = make_network(4, ["normalize", layer("linear", units=5), "tanh"])
    write_network(front, folder / "front.nnet")
    recipe["network"] = [
        layer("file", path="front.nnet", learning_rate_factor=0, name="front"),
        "linear",
        "softmax",
    ]
    network, _ = train(open_ops("cpu"), recipe, folder / "run")
    assert same_bits(front, network.up_to("front"))
    again, _ = train(open_ops("cpu"), recipe, folder / "again", "network=run/final.h5")
    assert not same_bits(front, again.up_to("front"))


def test_the_resolved_recipe_repeats_the_run_from_any_folder(recipe, folder, monkeypatch):
    recipe["network"], given = DEEP, copy.deepcopy(DEEP)
    first, _ = train(
        open_ops("cpu"), recipe, folder / "run", "network.9.init={weights: normal, bias: [-1, 0]}"
    )
    resolved = yaml.safe_load((folder / "run/recipe.yaml").read_text())
    assert resolved["network"][9]["units"] == 3 and resolved["seed"] == 1 and given == DEEP
    monkeypatch.chdir(folder / "run")
    assert same_bits(first, train(open_ops("cpu"), "recipe.yaml", folder / "again")[0])


def test_divergence_stops_the_run_and_keeps_the_best_network(ops, recipe, folder):
    recipe |= {"network": [layer("linear", units=6), "linear"], "objective": "mse"}
    with pytest.raises(TnetError, match=r"epoch 1: the loss is no longer finite; lower sgd\.learning_rate"):
        train(ops, recipe, folder / "run", "sgd.learning_rate=1e6")
    assert np.isfinite(score_archive(ops, read_network(folder / "run/final.h5"), folder / "valid.h5").loss)
    assert same_bits(*(read_network(folder / "run" / name) for name in ("final.h5", "final.nnet")))


def test_regression_has_no_accuracy_and_newbob_follows_the_loss(recipe, folder, caplog):
    features = np.random.default_rng(0).normal(size=(300, 4))
    write_archive("train.h5", features=features, targets=features[:, :2] * 3 + 1)
    recipe |= {"data": {"train": "train.h5", "valid": 0}, "network": ["linear"], "objective": "mse"}
    with caplog.at_level(logging.WARNING):
        network, metrics = train(open_ops("cpu"), recipe, folder / "run", "schedule={epochs: 5}")
    assert "newbob goes by the training data" in caplog.text
    assert metrics[-1]["train_accuracy"] is None and metrics[-1]["valid_loss"] is None
    np.testing.assert_allclose(network.layers[0].weights.value, 3 * np.eye(2, 4), atol=0.01)


def test_several_archives_make_one_corpus_with_its_priors(recipe, folder):
    features = np.zeros((2, 4))
    write_archive(
        "a.h5", features=features, target_ids=np.uint8([[0], [1]]), target_weights=[[1], [1]], weights=[3, 1]
    )
    write_archive(
        "b.h5", features=features, target_ids=[[2, 1], [-1, -1]], target_weights=[[0.25, 0.75], [9, 9]]
    )
    network, metrics = train(open_ops("cpu"), recipe, folder / "run", "data={train: [a.h5, b.h5], valid: 0}")
    assert metrics[0]["frames"] == 3
    np.testing.assert_allclose(network.priors, np.array([3, 1.75, 0.25]) / 5)


def test_overrides_of_a_resolved_recipe_do_what_they_would_to_the_original(recipe, folder):
    image = [layer("reshape", shape=[2, 2]), layer("conv", filters=2, size=[1, 2]), "batch_norm"]
    recipe |= {"network": [*image, layer("max_pool", size=2), "linear", "softmax"], "schedule": {"epochs": 0}}
    changes = [
        "schedule.end_halving=0.002",
        "network.0.shape=[2, 2, 1]",
        "network.1.filters=4",
        "schedule.score=loss",
    ]
    train(open_ops("cpu"), recipe, folder / "first")
    for source, name in ((recipe, "fresh"), ("first/recipe.yaml", "again")):
        network, _ = train(open_ops("cpu"), source, folder / name, *changes)
        assert network.layers[2].channels == 4
    fresh, again = (
        yaml.safe_load((folder / name / "recipe.yaml").read_text()) for name in ("fresh", "again")
    )
    assert fresh == again and (again["schedule"]["start_halving"], again["schedule"]["end_halving"]) == (
        0.01,
        0.002,
    )


def test_features_are_not_rounded_before_they_are_normalised(cuda_ops):
    network = make_network(2, [layer("splice", offsets=[1]), layer("splice", context=1), "normalize", "tanh"])
    network.layers[2].parameters["shift"].value[:] = -300
    features = np.random.default_rng(0).normal(300, 1, (9, 2)).astype(np.float32)
    np.testing.assert_allclose(
        forward(cuda_ops, network, features), reference_forward(network, features, [9]), atol=2**-8
    )


def test_a_finished_pass_frees_its_corpus_at_once(recipe):
    loaded = load_recipe(recipe)
    trainer = Trainer(assemble(loaded), open_ops("cpu"))
    runner = weakref.ref(trainer.learner.training.steps)
    del trainer
    assert runner() is None
