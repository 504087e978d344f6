"""From a recogniser's outputs, as they arrive, to partial and final results."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from tnet.formats.annotations.transcripts import word_objects
from tnet.inference.decoding.decoder import Decoder
from tnet.inference.decoding.phrases import Keywords
from tnet.speech.frames import Matrix
from tnet.speech.types import Interval
from tnet.speech.units import SPACE, Units

#: What `tnet-transcribe MODEL -` prints as one line of JSON.
Result = dict[str, Any]
#: An utterance with no pause is ended after so many seconds: before a word, else at a blank, else anywhere.
_LONG, _LONGER, _LONGEST = 20.0, 25.0, 30.0


class Reporter:
    """Feeds a decoder one output at a time, so that the results do not depend on how the outputs are cut.

    An utterance ends after `pause` seconds in which nothing is heard. `lead` is the first output's time.
    """

    def __init__(self, decoder: Decoder, units: Units, pause: float, lead: float) -> None:
        self._decoder, self._units, self._lead = decoder, units, lead
        self._pause = max(1, round(pause / decoder.shift))
        self._first = self._count = 0  # the utterance's first output, and how many it has
        self._unit, self._text = units.blank, ""  # the last of each

    def _result(self, words: Sequence[Interval], is_final: bool, last: float = np.inf) -> Result:
        def seconds(output: float) -> float:
            return round(self._lead + min(self._first + output, last) * self._decoder.shift, 3)

        result = {
            "text": " ".join(word.label for word in words),
            "final": is_final,
            "start": seconds(words[0].start if words else self._count),
            "end": seconds(words[-1].end if words else self._count),
        }
        timed = (word._replace(start=seconds(word.start), end=seconds(word.end)) for word in words)
        return result | {"words": word_objects(timed)} if is_final else result

    def _end(self, last: float = np.inf) -> Iterator[Result]:
        words = self._decoder.finish()["words"]
        if isinstance(self._decoder, Keywords):
            yield from (self._result([hit], True, last) for hit in words)
        elif words or self._text:
            yield self._result(words, True, last)
        self._first, self._count, self._text = self._first + self._count, 0, ""

    def _is_overdue(self, unit: int) -> bool:
        seconds = self._count * self._decoder.shift
        begins_word = unit != self._unit and self._units.symbols[unit].startswith(SPACE)
        return seconds >= (_LONG if begins_word else _LONGER if unit == self._units.blank else _LONGEST)

    def feed(self, scores: Matrix) -> Iterator[Result]:
        """Take the next log probabilities, and give a result for each change of the text."""
        decoder, blank = self._decoder, self._units.blank
        if isinstance(decoder, Keywords):  # each is final as soon as it is found
            decoder.feed(scores)
            yield from (self._result([hit], True) for hit in decoder.take())
            return
        for row, unit in zip(scores, scores.argmax(1).tolist(), strict=True):
            if self._is_overdue(unit):
                yield from self._end()
            decoder.feed(row[None])
            self._count += 1
            if self._pause <= decoder.silence < self._count:
                yield from self._end()
            elif unit != blank or self._unit != blank:
                words = decoder.partial()["words"]
                if (result := self._result(words, False))["text"] != self._text:
                    self._text = result["text"]
                    yield result
            self._unit = unit

    def finish(self, outputs: float) -> list[Result]:
        """End the stream, whose frames make so many `outputs`. Times then count from 0 again."""
        results = list(self._end(outputs))
        self._first, self._unit = 0, self._units.blank
        return results
