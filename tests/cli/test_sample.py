"""The bundled sample. test_docs.py runs the manual's examples on it."""

from pathlib import Path


def test_a_folder_that_holds_something_is_left_alone(folder, refusal):
    Path("sample").mkdir()
    Path("sample/lexicon.txt").write_text("mine")
    assert "new or empty folder" in refusal("sample", "sample")
    assert "new or empty folder" in refusal("sample", "sample/lexicon.txt")
    assert [(path.name, path.read_text()) for path in Path("sample").iterdir()] == [("lexicon.txt", "mine")]


def test_the_held_out_sentences_are_nowhere_else(folder, command):
    command("sample", "sample")
    taught, held_out = (
        {path.read_text().strip() for path in Path("sample", part).glob("*.txt")}
        for part in ("corpus", "test")
    )
    assert held_out and not taught & held_out
    assert set(Path("sample/sentences.txt").read_text().splitlines()) == taught
    assert "Allison Smith" in Path("sample/LICENSE.txt").read_text()
