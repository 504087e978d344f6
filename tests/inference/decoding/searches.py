"""Short ways to run a beam search."""

from pathlib import Path

from tnet.inference.decoding.search import choose_search
from tnet.inference.decoding.vocabulary import SearchOptions


def search_of(tokenizer, **given):
    for key, text in given.items():
        if isinstance(text, str):
            (path := Path(key)).write_text(text, "utf-8")
            given[key] = path
    return choose_search(tokenizer.units, SearchOptions(**given))


def words(search, blocks):
    return search.decode(blocks)["words"]


def text_of(search, scores):
    return " ".join(word.label for word in words(search, [scores])).lower()
