"""Names in scripts that matplotlib's own font lacks, such as Chinese, Devanagari and Thai."""

import unicodedata
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cache

import matplotlib
from anyascii import anyascii
from matplotlib.font_manager import FontProperties, findfont, fontManager
from matplotlib.ft2font import FT2Font

from ...study.names import Name, listed

LEFT_TO_RIGHT = "\u200e"


@contextmanager
def fonts_for(names: Iterable[Name]) -> Iterator[None]:
    """Let the text that is made within fall back on installed fonts for the letters of these names."""
    texts, before = (
        [text for name in names if not (text := str(name)).isascii()],
        matplotlib.rcParams["font.family"],
    )
    # `rc_context` would also undo what a notebook sets up for its first figure.
    matplotlib.rcParams["font.family"] = [*before, *_families_with(frozenset(_lacking("".join(texts))))]
    try:
        if changed := [text for text in texts if _undrawable(text)]:
            warnings.warn(
                f"No installed font has the letters of {listed(changed, 4)}, so the picture spells them in "
                "Latin ones. Install a font for that script, such as one of the Noto family, and delete "
                f"matplotlib's list of fonts in {matplotlib.get_cachedir()}.",
                stacklevel=5,
            )
        yield
    finally:
        matplotlib.rcParams["font.family"] = before


def drawable(text: str) -> str:
    """The text, with Latin letters in place of those that would be drawn as empty boxes."""
    lacking = _undrawable(text)
    text = "".join(anyascii(letter) if letter in lacking else letter for letter in text)
    # Unless they are fenced in, two names in Arabic or Hebrew swap sides around an arrow.
    from_the_right = any(unicodedata.bidirectional(letter) in ("R", "AL") for letter in text)
    return f"{LEFT_TO_RIGHT}{text}{LEFT_TO_RIGHT}" if from_the_right else text


def _undrawable(text: str) -> set[str]:
    """Where text is saved as text, the program that shows the picture finds a font."""
    return set() if matplotlib.rcParams["svg.fonttype"] == "none" else _lacking(text)


def _lacking(text: str) -> set[str]:
    letters = {letter for letter in text if not letter.isascii()}
    for family in matplotlib.rcParams["font.family"] if letters else ():
        letters -= _held(findfont(FontProperties(family=[family])), letters)
    return letters


@cache
def _families_with(letters: frozenset[str]) -> tuple[str, ...]:
    """Few families that have the letters between them, so that a word is not pieced together from several."""
    if not letters:
        return ()
    # The "Last Resort" fonts have a placeholder for every letter.
    held = {
        font.name: _held(font.fname, letters)
        for font in fontManager.ttflist
        if (font.style, font.weight) == ("normal", 400) and "LastResort" not in font.name.replace(" ", "")
    }
    families, left = [], set(letters)
    preferred = sorted(held, key=lambda name: ("Sans" not in name, len(name), name))
    while held[best := max(preferred, key=lambda name: len(held[name] & left))] & left:
        families.append(best)
        left -= held[best]
    return tuple(families)


def _held(path: str, letters: Iterable[str]) -> set[str]:
    font = FT2Font(path)
    return {letter for letter in letters if font.get_char_index(ord(letter))}
