import threading

import pytest

from tests.devices import open_ops
from tests.helpers import train
from tests.runs import same_bits
from tnet.training.data.loader import Loader
from tnet.training.data.shards import Shards


@pytest.mark.parametrize("augment", [{}, {"speed": True, "spec_augment": True}])
@pytest.mark.parametrize("memory", ["1MB", "9kB"])
def test_a_gpu_waits_for_the_first_shuffle_alone_and_no_bit_changes(
    recipe, folder, monkeypatch, memory, augment
):
    recipe["augment"] = augment
    arrange, waited_for = Shards.arrange, []

    def noting(self, shard, random, ranks):
        if random:
            waited_for.append(threading.current_thread() is threading.main_thread())
        return arrange(self, shard, random, ranks)

    monkeypatch.setattr(Shards, "arrange", noting)
    overlapped, _ = train(open_ops("host"), recipe, folder / "a", f"data.memory={memory}")
    assert sum(waited_for) == 1 and len(waited_for) >= (3 if memory == "1MB" else 6)
    monkeypatch.setattr(Loader, "can_arrange_ahead", False)
    assert same_bits(overlapped, train(open_ops("host"), recipe, folder / "b", f"data.memory={memory}")[0])
