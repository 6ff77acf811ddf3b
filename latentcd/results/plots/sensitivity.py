"""An effect and its confidence band, against the size of a violated assumption."""

import textwrap
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axes import Axes

from .canvas import INK, MUTED, NEGATIVE, PLAIN, POSITIVE, Target, axes_for, number, quiet_frame, shortened
from .fonts import drawable

if TYPE_CHECKING:
    from ..sensitivity import Sensitivity


def plot_sensitivity(curve: "Sensitivity", target: Target) -> Axes:
    ax, table = axes_for(target, (6.4, 4.4)), curve.table.sort_values(curve.table.columns[0])
    size, estimate, _, low, high = table.to_numpy().T
    ax.plot(size, estimate, color=POSITIVE, label="estimate")
    ax.axhline(0, color=INK, linewidth=0.8)
    ax.axvline(0, color=MUTED, linewidth=0.8, linestyle=":", label="as assumed")
    # An unbounded set runs to the frame.
    shown = np.concatenate([[0], estimate, low, high])
    bottom, top = shown[np.isfinite(shown)].min(), shown[np.isfinite(shown)].max()
    bottom, top = bottom - (top - bottom) / 20, top + (top - bottom) / 20
    band = f"{100 * (1 - curve.alpha):g}% confidence set" + " (unbounded)" * bool(np.isinf(high - low).any())
    ax.fill_between(
        size, *np.clip([low, high], bottom, top), color=POSITIVE, alpha=0.15, linewidth=0, label=band
    )
    if curve.breakdown:
        label = f"not significant from {number(curve.breakdown)}"
        ax.axvline(curve.breakdown, color=NEGATIVE, linewidth=1, linestyle="--", label=label)
    ax.plot(curve.zero_at, 0, "o", color=POSITIVE, label=f"estimate zero at {number(curve.zero_at)}")
    ax.set_ylim(bottom, top)
    ax.margins(x=0.02)
    words = drawable(curve.violation).removeprefix("the ").removesuffix(",")
    ax.set_xlabel(textwrap.fill(words[0].upper() + words[1:], 70), **PLAIN)
    effect = f"{curve.kind.capitalize()} effect of {shortened(curve.cause)} on {shortened(curve.effect)}"
    ax.set_ylabel(textwrap.fill(effect, 45), **PLAIN)
    ax.legend(frameon=False, fontsize=9)
    quiet_frame(ax)
    return ax
