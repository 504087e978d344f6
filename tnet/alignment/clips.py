"""Cutting sentences out of their recordings, as a corpus to train on."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from tnet.base.errors import TnetError
from tnet.base.files import Inputs, atomic_write, output_path, write_text
from tnet.base.progress import progress_bar
from tnet.corpus.samples import mono_samples, sample_span
from tnet.corpus.survey import by_source, opened
from tnet.formats.audio.pcm import seekable
from tnet.formats.spreadsheets import row_text
from tnet.speech.audio import AudioReader, Samples
from tnet.speech.types import Utterance

METADATA = "metadata.csv"
_PAUSE, _LEAST_PAUSE = 0.25, 0.03  # seconds before the words and after them; the second even beside speech


def excerpt(reader: AudioReader, utterance: Utterance, rate: int, start: float, end: float) -> Samples:
    """Read some seconds of an utterance's channel."""
    span, found = sample_span(reader, start, end), [np.zeros(0, np.float32)]
    with suppress(TnetError):  # the channels that cancel in a quiet excerpt did not in the whole recording
        for block in mono_samples(reader, rate, utterance.source_channel, span):
            found.append(block)
    return np.concatenate(found)


def as_clip(sentence: Utterance) -> Utterance:
    """Narrow a sentence to its words and a little of the pauses around them."""
    start, end = sentence.tiers["words"][0].start, sentence.tiers["words"][-1].end
    before, after = np.clip(
        [start - sentence.start, (sentence.end or end) - end], _LEAST_PAUSE, _PAUSE
    ).tolist()
    return replace(sentence, start=max(0, start - before), end=end + after, tiers={})


def write_clips(clips: Sequence[Utterance], folder: Path, inputs: Inputs) -> None:
    """Write a WAV file for each segment, at its recording's sample rate, and the table of their texts."""
    import soundfile

    paths = {clip.id: output_path(f"{folder}/{clip.id}.wav", str(folder), inputs) for clip in clips}
    folder.mkdir(exist_ok=True)
    with progress_bar(None, "cutting clips", total=len(clips)) as bar:
        for shared in map(list, map(dict.values, by_source(clips))):
            with opened(shared[0].audio) as whole, seekable(whole) as reader:
                for clip in shared:
                    rate, path = reader.header.sample_rate, paths[clip.id]
                    samples = excerpt(reader, clip, rate, clip.start, clip.end or 0)
                    path.parent.mkdir(parents=True, exist_ok=True)
                    with atomic_write(path) as draft:
                        soundfile.write(draft, samples.round().clip(-32768, 32767).astype(np.int16), rate)
                    bar.update()
    names = [paths[clip.id].relative_to(folder).as_posix() for clip in clips]
    columns = {"file_name": names, "text": [clip.text or "" for clip in clips]}
    if len({clip.speaker for clip in clips}) > 1:
        columns["speaker"] = [clip.speaker or "" for clip in clips]
    if any(clip.model_labelled for clip in clips):
        columns["model_labelled"] = ["yes" if clip.model_labelled else "no" for clip in clips]
    write_text(folder / METADATA, map(row_text, [list(columns), *zip(*columns.values(), strict=True)]))
