"""Runs without --output."""

from tnet.training.folder import RunFolder, last_default_folder, new_default_folder


def test_runs_that_start_together_each_get_a_folder(folder):
    first, second, failed = (RunFolder(new_default_folder("r"), False) for _ in range(3))
    with first, second, failed:
        first.begin({}), second.begin({})
    assert sorted(path.name for path in folder.glob("runs/*")) == ["r", "r-2"]
    assert last_default_folder("r") == second.path
