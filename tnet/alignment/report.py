"""report.html: the least trusted utterances first, each with its spectrogram, boundaries and sound."""

import base64
import io
import wave
from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np

from tnet.alignment.clips import excerpt
from tnet.alignment.preparation import PreparedCorpus
from tnet.alignment.quality import LEAST_SCORE, Quality, Status
from tnet.corpus.survey import by_source, opened
from tnet.formats.audio.pcm import seekable
from tnet.speech.audio import AudioReader, Samples
from tnet.speech.features import AudioSettings
from tnet.speech.types import Utterance
from tnet.training.report.drawing import LEVELS, label, page, picture, rectangle, svg, table, text

#: So many utterances are drawn.
SHOWN = 20
_LISTED = 2000
_SECONDS = 8.0
_WIDTH, _HEIGHT, _TIER = 1000, 150, 22
_DECIBELS = 65


def _player(samples: Samples, rate: int) -> str:
    with wave.open(buffer := io.BytesIO(), "wb") as file:
        file.setparams((1, 2, rate, 0, "NONE", ""))
        file.writeframes(samples.clip(-32768, 32767).astype("<i2").tobytes())
    return (
        f'<audio controls src="data:audio/wav;base64,{base64.b64encode(buffer.getvalue()).decode()}"></audio>'
    )


def _spectrogram(samples: Samples, rate: int) -> str:
    """Draw a spectrogram with a short window, as phoneticians use to see formants and bursts."""
    window = rate // 100
    padded = np.pad(np.diff(samples, prepend=0), (window // 2, window))
    starts = ((np.arange(_WIDTH) + 0.5) * len(samples) / _WIDTH).astype(int)
    power = np.abs(np.fft.rfft(padded[starts[:, None] + np.arange(window)] * np.hanning(window), 256)) ** 2
    levels = 10 * np.log10(power.T[::-1] + 1)
    shades = 1 + (levels - max(levels.max(), _DECIBELS)) / _DECIBELS
    return picture((0, 0, _WIDTH, _HEIGHT), (32 * shades).round() / 32, LEVELS)


def _tiers(utterance: Utterance, start: float, end: float) -> Iterator[str]:
    def place(time: float) -> float:
        return _WIDTH * (min(max(time, start), end) - start) / (end - start)

    for row, tier in enumerate((utterance.tiers.get("phones", ()), utterance.tiers["words"])):
        top = _HEIGHT + 2 + row * _TIER
        for first, last, name, *_ in (item for item in tier if start < item.end and item.start < end):
            left, right = place(first), place(last)
            yield rectangle(
                (left, top, right - left, _TIER), "segment", f"{name}: {first:.3f} to {last:.3f} s"
            )
            if (room := int((right - left) / 6)) >= min(len(name), 3):
                yield label((left + right) / 2, top + _TIER / 2, name, longest=room)
            yield rectangle((left, 0, right - left, _HEIGHT), "word" if row else "phone")
    step = 0.5 if end - start < 4 else 1
    for time in np.arange(np.ceil(start / step + 0.1) * step, end - 0.1 * step, step):
        yield label(place(time), _HEIGHT + 2 * _TIER + 12, f"{time:g} s")


def _utterance(settings: AudioSettings, reader: AudioReader, utterance: Utterance, quality: Quality) -> str:
    """Draw an utterance, or the part of a long one that fits worst."""
    (score, status, frame), rate, seconds = quality, settings.sample_frequency, utterance.duration
    start = utterance.start + max(0, min(frame * settings.frame_shift - _SECONDS / 2, seconds - _SECONDS))
    end, drawn = min(utterance.start + seconds, start + _SECONDS), ""
    if len(samples := excerpt(reader, utterance, rate, start, end)):
        parts = [_spectrogram(samples, rate), *_tiers(utterance, start, end)]
        drawn = svg(_WIDTH, _HEIGHT + 2 * _TIER + 22, utterance.id, parts) + _player(samples, rate)
    kind = "" if status is Status.OK else ' class="rejected"'
    return (
        f"<section><h2>{text(utterance.id)}<span>score {score:.3f}</span><span{kind}>{status}</span></h2>"
        f"<p>{text(utterance.text or '', 400)}</p>{drawn}</section>\n"
    )


def _drawn(settings: AudioSettings, worst: Sequence[tuple[Utterance, Quality]]) -> list[str]:
    """Draw utterances. Each recording is opened once, since a compressed one is then decoded whole."""
    found = [""] * len(worst)
    for shared in by_source([utterance for utterance, _ in worst]):
        with opened(next(iter(shared.values())).audio) as whole, seekable(whole) as reader:
            for at in shared:
                found[at] = _utterance(settings, reader, *worst[at])
    return found


def _listing(title: str, heads: Sequence[str], rows: Sequence[Sequence[object]]) -> str:
    if not rows:
        return ""
    note = f"<span>the first {_LISTED:,} of {len(rows):,}</span>" if len(rows) > _LISTED else ""
    listed = table(heads, rows[:_LISTED], "scores")
    return f'<section><h2>{title}{note}</h2><div class="scroll">{listed}</div></section>\n'


def render(
    title: str,
    prepared: PreparedCorpus,
    scored: Sequence[Utterance],
    worst: Sequence[tuple[Utterance, Quality]],
    missing: Counter[str],
) -> str:
    """Make the page. It lists the `scored` utterances, and draws the `worst`."""
    minutes = sum(item.frames for item in prepared.items) * prepared.settings.frame_shift / 60
    statuses = Counter(utterance.status or "" for utterance in scored)
    figures = [(f"{len(scored):,}", f"utterances, {minutes:,.1f} minutes")]
    figures += [(f"{count:,}", status) for status, count in statuses.most_common()]
    if missing:
        figures.append((f"{len(missing):,}", "words missing from the lexicon"))
    order = sorted(scored, key=lambda utterance: utterance.score or 0)
    rows = [(utterance.id, f"{utterance.score:.3f}", utterance.status) for utterance in order]
    body = (
        f'<p class="aside">The least trusted come first. A score under {LEAST_SCORE} is not ok. '
        "This page holds their sound and words, so share it only as you would the recordings.</p>\n"
        + "".join(_drawn(prepared.settings, worst))
        + _listing("All utterances", ("name", "score", "status"), rows)
        + _listing("Words missing from the lexicon", ("word", "count"), missing.most_common())
    )
    return page(title, "alignment", figures, body)
