"""Makes pieces of HTML and SVG. Every name from a user's file goes through `text`."""

import base64
import html
import io
import re
from collections.abc import Iterable, Sequence
from importlib.resources import files
from typing import Any

import numpy as np
from numpy.typing import NDArray

Box = tuple[float, float, float, float]  # left, top, width, height

_POLICY = "default-src 'none'; img-src data:; media-src data:; style-src 'unsafe-inline'"


def _palette(*colours: str) -> bytes:
    """Return 256 colours that run evenly through the given ones."""
    stops = np.array([list(bytes.fromhex(colour)) for colour in colours])
    places = np.linspace(0, 255, len(stops))
    return (
        np.transpose([np.interp(range(256), places, channel) for channel in stops.T])
        .astype(np.uint8)
        .tobytes()
    )


SHARES = _palette("f6f8fb", "a9c8ee", "4a89d8", "123a75")
LEVELS = _palette("101a33", "1f4f8f", "2f9aa0", "b5d77a", "fff6c9")


def text(value: object, longest: int = 200) -> str:
    """Shorten and escape a value. Control characters and a bad file name's surrogates are replaced."""
    plain = re.sub(r"[\x00-\x1f\x7f\ud800-\udfff]", "\N{REPLACEMENT CHARACTER}", str(value)[: longest + 1])
    return html.escape(plain if len(plain) <= longest else plain[: longest - 1] + "…")


def page(title: str, kind: str, figures: Iterable[tuple[str, str]], body: str) -> str:
    """Return a whole report. Each of the figures at its head is a value and what that counts."""
    shown = "".join(f"<div><b>{value}</b>{what}</div>" for value, what in figures)
    return (
        '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">'
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f"<title>{text(title)} · tnet</title>"
        f"<style>{files('tnet.training.report').joinpath('style.css').read_text('utf-8')}</style></head>\n"
        f'<body><h1>{text(title)}<span>tnet {kind} report</span></h1><div class="figures">{shown}</div>\n'
        f"{body}</body></html>\n"
    )


def table(heads: Sequence[str], rows: Iterable[Sequence[object]], kind: str) -> str:
    body = "".join("<tr>" + "".join(f"<td>{text(cell, 70)}</td>" for cell in row) + "</tr>" for row in rows)
    return f'<table class="{kind}"><tr>{"".join(f"<th>{head}</th>" for head in heads)}</tr>{body}</table>'


def svg(width: float, height: float, title: str, parts: Iterable[str]) -> str:
    size = f'viewBox="0 0 {width:.0f} {height:.0f}" style="max-width:{1.25 * width:.0f}px"'
    return f'<svg {size} role="img" aria-label="{text(title)}">{"".join(parts)}</svg>'


def label(x: float, y: float, value: object, kind: str = "middle", longest: int = 12) -> str:
    turn = f' transform="rotate(-90 {x:.1f} {y:.1f})"' if kind == "upright" else ""
    return f'<text x="{x:.1f}" y="{y:.1f}" class="{kind}"{turn}>{text(value, longest)}</text>'


def _placed(box: Box) -> str:
    return 'x="{:.1f}" y="{:.1f}" width="{:.1f}" height="{:.1f}"'.format(*box)


def rectangle(box: Box, kind: str, tip: object = "") -> str:
    return f'<rect {_placed(box)} class="{kind}">{f"<title>{text(tip)}</title>" if tip else ""}</rect>'


def picture(box: Box, values: NDArray[Any], palette: bytes) -> str:
    """Draw a pixel for each value from 0 to 1."""
    from PIL import Image  # only here, to spare the start of a run

    levels = (255 * np.nan_to_num(values).clip(0, 1)).round().astype(np.uint8)
    image, png = Image.fromarray(levels), io.BytesIO()
    image.putpalette(palette)
    image.save(png, "PNG")
    address = "data:image/png;base64," + base64.b64encode(png.getvalue()).decode()
    return f'<image {_placed(box)} preserveAspectRatio="none" href="{address}"/>'
