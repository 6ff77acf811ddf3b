"""What all pictures share: colours, figures, and users' names as plain text."""

import re
import textwrap
from typing import Any, TypeAlias

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ...study.names import Name
from .fonts import drawable

# From Okabe and Ito's palette for colour-blind readers; the purple is darkened so that text in it is legible.
POSITIVE, NEGATIVE, CONFOUNDER = "#0072B2", "#D55E00", "#A8467F"
INK, MUTED, FAINT = "#1F2933", "#7B8794", "#DFE3E8"

# Keywords for any text that holds a user's name, so that $x_$ is not taken for mathematics.
PLAIN: dict[str, Any] = {"parse_math": False, "usetex": False}

# A generous average width of a letter, as a share of the font size, for wrapping captions.
LETTER_WIDTH = 0.56

Target: TypeAlias = Axes | Figure | None


def axes_for(target: Target, inches: tuple[float, float], layout: Any = "constrained") -> Axes:
    """The given axes; or new ones that fill the given empty figure, or a new pyplot figure, at this size."""
    if isinstance(target, Axes):
        return target
    if target is None:
        from matplotlib import pyplot

        target = pyplot.figure()
    target.set_size_inches(inches)
    target.set_layout_engine(layout or "none")
    return target.add_subplot() if layout else target.add_axes((0, 0, 1, 1))


def shortened(name: Name, most: int = 28) -> str:
    """A name on one line. A long one loses its middle, since names tend to differ at their ends.

    >>> shortened("mean arterial pressure, day 12", most=13)
    'mean a…day 12'
    """
    text = re.sub(r"[\x00-\x1f]", " ", drawable(str(name)))
    half = (most - 1) // 2
    return text if len(text) <= most else f"{text[:half]}…{text[-half:]}"


def wrapped(name: Name, width: int = 18) -> str:
    return "\n".join(textwrap.wrap(shortened(name, 3 * width), width, break_on_hyphens=False)) or " "


def number(value: float) -> str:
    """Two significant digits or so, with a true minus sign.

    >>> number(0.504), number(143.5), number(2e-8)
    ('0.50', '144', '2.0e-08')
    """
    size = abs(value)
    style = (
        ".0f" if 10 <= size < 1e5 else ".2f" if 0.1 <= size < 10 else ".3f" if 0.01 <= size < 0.1 else ".1e"
    )
    return re.sub("^-", "\u2212", format(value, style))


def quiet_frame(ax: Axes) -> None:
    ax.spines[["top", "right"]].set_visible(False)
    ax.spines[["left", "bottom"]].set_color(MUTED)
    ax.tick_params(color=MUTED, labelsize=9)


def say_nothing_to_show(ax: Axes, sentence: str) -> Axes:
    ax.text(0.5, 0.5, sentence, ha="center", va="center", color=MUTED, transform=ax.transAxes)
    ax.set_axis_off()
    return ax
