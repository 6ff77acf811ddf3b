"""The strongest findings of a study that has too many to show."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from ..arrays import Floats, Ints, Mask
from ..graphs.order import tiers
from .findings import Extras, Tables

if TYPE_CHECKING:
    from .result import Result

# The part is grown from this many of the strongest links.
MOST_CANDIDATES = 5000
# A variable with this many links in the part halves the worth of a further one.
CROWDED = 4
# A confounded pair's correlation counts this much beside an edge's standardised size.
PAIR_WEIGHT = 0.5
# Added to every size, so that a link without one is shown where there is room.
LEAST_SIZE = 0.01


def positions(result: "Result", names: pd.Series) -> Ints:
    return pd.Index(list(result.variables), tupleize_cols=False).get_indexer(names)


def strength(result: "Result", effects: pd.DataFrame) -> Floats:
    """Each effect's size at the end of its interval nearest to zero, with both variables standardised.

    So a large estimate from a weak intervention does not outrank a smaller one that is well measured.
    """
    unit = result.whole_setup.effect_unit(*(positions(result, effects[end]) for end in ("effect", "cause")))
    return np.nan_to_num(np.maximum(np.maximum(effects["ci_low"], -effects["ci_high"]).to_numpy(), 0) / unit)


def strongest(result: "Result", effects: pd.DataFrame, most: int) -> pd.DataFrame:
    """The `most` strongest rows of a table of effects, strongest first."""
    return effects.take(np.argsort(-strength(result, effects), kind="stable")[:most])


def strongest_part(result: "Result", most_variables: int, most_links: int) -> Tables:
    """Some of the variables with the strongest links, and every link that was found among them.

    Variables are added one link at a time. A link counts double if it joins the part so far, which gives
    connected pictures, and less for each link that its ends already have there, so no hub fills the picture.
    """
    edges, pairs, linked = result.edges, result.confounders, result.extras.linked
    at = {name: i for i, name in enumerate(result.variables)}
    unclear = np.array(sorted(sorted(at[name] for name in pair) for pair in linked), int).reshape(-1, 2)
    ends = np.vstack(
        [
            np.column_stack([positions(result, edges["cause"]), positions(result, edges["effect"])]),
            np.column_stack([positions(result, pairs["var1"]), positions(result, pairs["var2"])]),
            unclear,
        ]
    )
    sizes = [
        strength(result, edges),
        PAIR_WEIGHT * np.nan_to_num(abs(pairs["correlation"])),
        np.zeros(len(unclear)),
    ]
    chosen = _grown(ends, np.concatenate(sizes) + LEAST_SIZE, len(at), most_variables, most_links)
    inside = np.split(chosen[ends].all(1), np.cumsum([len(edges), len(pairs)]))

    names = [result.variables[i] for i in np.flatnonzero(chosen)]
    place, arrows = np.cumsum(chosen) - 1, np.zeros((len(names), len(names)), bool)
    causes, effects = place[ends[: len(edges)][inside[0]]].T
    arrows[effects, causes] = True
    # A readout without an edge here stands after its partners, which leaves room for the lines to them.
    first, second = place[ends[chosen[ends].all(1)]].T
    loose = np.array([name in result.readouts for name in names], bool) & ~arrows.any(1)
    after = loose[second] & ~loose[first]
    arrows[second[after], first[after]] = True
    tier = tiers(arrows)
    return Tables(
        names,
        [[names[i] for i in np.flatnonzero(tier == level)] for level in np.unique(tier)],
        edges[inside[0]],
        pairs[inside[1]],
        pd.DataFrame(columns=["kind", "var1", "var2"]),
        Extras(frozenset(pair for pair in linked if pair.issubset(names)), readouts=result.readouts),
    )


def _grown(ends: Ints, sizes: Floats, count: int, most_variables: int, most_links: int) -> Mask:
    """Which of `count` variables to show, given the `ends` and `sizes` of all links."""
    neighbours = csr_array((np.ones(ends.size), (ends.ravel(), ends[:, ::-1].ravel())), (count, count))
    best = np.argsort(-sizes, kind="stable")[:MOST_CANDIDATES]
    ends, sizes, chosen = ends[best], sizes[best], np.zeros(count, bool)
    own = neighbours[ends[:, 0], ends[:, 1]] if len(ends) else 0
    while True:
        degree, new = neighbours @ chosen, ~chosen[ends]
        links = degree @ chosen / 2 + (degree[ends] * new).sum(1) + own * new.all(1)
        fits = new.any(1) & (chosen.sum() + new.sum(1) <= most_variables) & (links <= most_links)
        if not fits.any():
            return chosen
        worth = sizes * (2 - new.all(1)) / (1 + (degree[ends] * ~new).sum(1) ** 2 / CROWDED**2)
        chosen[ends[np.argmax(worth * fits)]] = True
