"""Corpora that are larger than their memory budget."""

import os
import threading
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
import yaml

from tests.devices import open_ops
from tests.helpers import layer, make_network, one_pass, toy_archive, train, utterances, values, write_archive
from tests.runs import DEEP, VARIANTS, after_each_epoch, assert_like, same_bits, write_recipe
from tnet import TnetError
from tnet.backends import host
from tnet.corpus.frames import reach_of
from tnet.engine.batching import Batching
from tnet.training.assembly import assemble
from tnet.training.budget import device_needs
from tnet.training.data import source
from tnet.training.data.dataset import Dataset
from tnet.training.data.loader import Loader
from tnet.training.data.shards import Shards
from tnet.training.data.source import Source
from tnet.training.loop import scoring
from tnet.training.recipe.settings import load_recipe


@pytest.fixture
def small_reads(monkeypatch):
    monkeypatch.setattr(source, "GROUP_VALUES", 16 * 7)


def numbered_corpus(folder, random):
    """Some utterances of three archives, whose features are the frames' numbers; and those frames."""
    sources, first = [], 0
    for index in range(3):
        offsets = np.cumsum([0, *random.integers(0, 30, 12), 90])
        features = first + np.arange(offsets[-1])[:, None]
        sources.append(Source(write_archive(folder / f"{index}.h5", features=features, offsets=offsets), ()))
        first += offsets[-1]
    whole = Dataset.of(sources)
    chosen = random.random(len(whole.places)) < 0.7
    return whole.select(chosen), np.flatnonzero(np.repeat(chosen, np.diff(whole.offsets)))


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize(
    "kind",
    [layer("splice", offsets=[-3, 2]), layer("lstm", cells=2), layer("lstm", cells=2, bidirectional=True)],
)
def test_shards_give_each_frame_once_with_its_context(folder, small_reads, seed, kind):
    random, network = np.random.default_rng(seed), make_network(1, [kind])
    corpus, numbers = numbered_corpus(folder, random)
    shards = Shards(Batching.of(network, (2, 3)), corpus.offsets, int(random.integers(20, 200)))
    loader, seen = Loader(open_ops("cpu"), corpus, [1], shards), []
    drawn, reach = shards.draw(random), dict(zip(numbers, reach_of(shards.offsets), strict=True))
    for shard in loader.serve(drawn):
        for group in shards.arrange(shard, random).groups:
            rows = np.concatenate([group.frames(step) for step in range(len(group.table))])
            rows = rows[(rows >= 0) & (rows < shards.capacity)]
            for row in rows[loader.frames.reach[rows, 0] >= 0]:
                number = loader.frames.features[row, 0]
                before, after = np.minimum(reach[number], (999, 999) if network.memory else (3, 2))
                assert (loader.frames.reach[row] >= (before, after)).all() and (
                    loader.frames.reach[row] <= reach[number]
                ).all()
                assert loader.frames.features[row - before : row + after + 1, 0].tolist() == list(
                    np.arange(number - before, number + after + 1)
                )
                seen.append(number)
    assert len(drawn) > 2 and sorted(seen) == numbers.tolist() != seen
    assert drawn != shards.draw(random) and drawn[0] != shards.draw(None)[0]


@pytest.mark.parametrize(
    "extra", [[], VARIANTS["conv"][:1], ["data.valid=0.3"], ["data.valid=0", "schedule.type=newbob"]]
)
def test_unshuffled_streaming_learns_what_memory_learns(ops, recipe, folder, small_reads, extra):
    recipe["network"], recipe["sgd"]["shuffle"] = DEEP, False
    recipe["data"]["train"] = [
        "train.h5",
        toy_archive("long.h5", 150, seed=2, offsets=None, names=None, weights=np.full(150, 0.5)),
    ]
    extra = [each.replace("rate: 0.1", "rate: 0") for each in extra] + [
        "schedule.epochs=1",
        "schedule.warmup=0",
    ]
    (held, expected), (streamed, metrics) = (
        train(ops, recipe, folder / name, *extra, f"data.memory={name}") for name in ("1MB", "12kB")
    )
    assert_like(metrics[0], expected[0], 1e-5)
    for ours, theirs in zip(values(streamed), values(held), strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-5)
    np.testing.assert_allclose(streamed.priors, held.priors)


@pytest.mark.parametrize("extra", VARIANTS.values(), ids=VARIANTS)
def test_streaming_sees_every_frame_and_repeats_its_bits(recipe, folder, extra):
    ops = open_ops("cpu")
    runs = [train(ops, recipe, folder / name, *extra, "data.memory=9kB") for name in "ab"]
    labelled = 200 // runs[0][0].timing.stride  # the frames that have an output
    assert same_bits(runs[0][0], runs[1][0]) and {each["frames"] for each in runs[0][1]} == {labelled}
    assert runs[0][1][-1]["valid_loss"] < runs[0][1][0]["valid_loss"]
    assert not any(each.name.startswith("tnet-reader") for each in threading.enumerate())


def test_a_gpu_is_fed_from_pinned_memory_without_a_second_copy(cuda_ops, folder):
    features = np.random.default_rng(0).normal(size=(3000, 23)).astype(np.float32)
    corpus = Dataset.of([Source(write_archive(folder / "a.h5", features=features), ())])
    shards = Shards(Batching((100, 1)), corpus.offsets, 1000)
    loader = Loader(cuda_ops, corpus, [1], shards)
    served = [cuda_ops.read(loader.frames.features) for _ in loader.serve(shards.draw(None))]
    np.testing.assert_array_equal(np.concatenate(served), features)


def test_memory_follows_the_budget_and_not_the_corpus(recipe, folder, monkeypatch):
    monkeypatch.setattr(source, "GROUP_VALUES", 1 << 15)
    toy_archive("train.h5", frames=60_000, width=100)
    recipe["data"], recipe["sgd"]["batch_size"] = {"train": "train.h5", "valid": 0.2, "memory": "2MB"}, 500
    train(open_ops("cpu"), recipe, folder / "warm", "schedule.epochs=1")
    tracemalloc.start()
    train(open_ops("cpu"), recipe, folder / "run", "schedule.epochs=1")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < (folder / "train.h5").stat().st_size / 3


def test_the_default_budget_comes_from_what_is_free_and_is_kept(recipe, folder, monkeypatch):
    ops, recipe["data"]["valid"] = open_ops("cpu"), 0
    toy_archive("train.h5", frames=5000)
    weights, batches, _ = device_needs(assemble(load_recipe(recipe)), ops)
    monkeypatch.setattr(ops, "free_memory", lambda: weights + batches + 100_000)
    train(ops, recipe, folder / "run", "schedule.epochs=1")
    assert yaml.safe_load((folder / "run/recipe.yaml").read_text())["data"]["memory"] == 32_768
    unbroken, _ = train(ops, recipe, folder / "unbroken", "schedule.epochs=2")
    monkeypatch.undo()
    monkeypatch.chdir(folder)
    assert same_bits(unbroken, train(ops, recipe, folder / "run", "schedule.epochs=2", resume=True)[0])


def test_a_job_limit_counts_as_the_memory(monkeypatch):
    assert host.free_host_memory() > 0
    monkeypatch.setattr(
        host, "group_limits", lambda name, *_: ["max", "1000"] if name == "memory.max" else []
    )
    assert host.free_host_memory() == 0


TOO_MUCH = {
    r"needs \d+\.\dTB \(.* for batches\), but cpu \(fp32\) has .* free; lower sgd.batch_size": [
        "sgd.batch_size=1000000",
        "network.0.units=1000000",
    ],
    r"the frames of one batch need [\d,]+ bytes; raise data.memory, or lower sgd.batch_size": [
        "data.memory=1kB"
    ],
    r"\(data.memory\)": ["data.memory=plenty"],
}


@pytest.mark.parametrize("message", TOO_MUCH)
def test_what_cannot_fit_says_how_much_it_needs(recipe, folder, message):
    with pytest.raises(TnetError, match=message):
        train(open_ops("cpu"), recipe, folder / "run", *TOO_MUCH[message])
    assert not (folder / "run").exists()


def test_a_fault_deep_in_an_utterance_is_placed(recipe, folder, small_reads, refusal):
    labels = np.zeros(200, int)
    labels[57] = -4
    toy_archive("train.h5", labels=labels)
    assert "utterance 'u2', frame 17: the label is -4" in refusal(
        "train", write_recipe(folder / "r.yaml", recipe)
    )


@pytest.mark.parametrize("change", [{"seed": 5}, {"width": 5}, {"frames": 20}, {"labels": None}])
def test_an_archive_replaced_during_the_run_is_named(recipe, folder, monkeypatch, change):
    after_each_epoch(monkeypatch, lambda: Path(toy_archive("other.h5", **change)).replace("train.h5"))
    with pytest.raises(TnetError, match=r"train\.h5: the archive changed while it was in use"):
        train(open_ops("cpu"), recipe, folder / "run", "data.memory=9kB")


@pytest.mark.posix
def test_many_archives_need_few_open_files(recipe, folder, monkeypatch):
    recipe["data"] = {
        "train": [toy_archive(f"{index}.h5", frames=20) for index in range(40)],
        "memory": "20kB",
    }
    before, most, read = len(os.listdir("/proc/self/fd")), [], source.OpenSource.columns  # noqa: PTH208

    def counting(*arguments):
        most.append(len(os.listdir("/proc/self/fd")))  # noqa: PTH208
        return read(*arguments)

    monkeypatch.setattr(source.OpenSource, "columns", counting)
    assert train(open_ops("cpu"), recipe, folder / "run")[1][0]["frames"] == 640  # two names have all classes
    assert max(most) <= before + 3


@pytest.mark.parametrize("middle", [layer("splice", context=4), layer("lstm", cells=3, bidirectional=True)])
def test_scoring_streams_to_the_same_figures(folder, monkeypatch, middle):
    ops, network = open_ops("cpu"), make_network(4, [middle, layer("linear", units=3), "softmax"])
    random, lengths = np.random.default_rng(0), [30, 1, 50, 45, 44, 30]
    data = utterances(lengths, features=random.normal(size=(200, 4)), labels=random.integers(3, size=200))
    write_archive("a.h5", offsets=data.offsets, **data.columns)
    monkeypatch.setattr(scoring, "frame_bytes", lambda *_: (0, 4 << 20))  # so that few fit at a time
    streamed, expected = (
        scoring.score_archive(ops, network, folder / "a.h5"),
        one_pass(ops, network, data, None),
    )
    assert_like(vars(streamed), vars(expected), 1e-6)
