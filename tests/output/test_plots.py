import io

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.figure import Figure

import latentcd as lcd
from latentcd.results.findings import Tables
from latentcd.results.plots import draw_graph
from latentcd.results.plots.kinds import KINDS
from latentcd.results.plots.layout import arrange


def drawn(result, kind="auto"):
    ax = result.plot(kind, ax=Figure())
    ax.figure.savefig(io.BytesIO(), format="png", dpi=30)
    return ax


@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind not in ("guides", "responses")])
def test_awkward_names_survive(kind, awkward):
    ax = drawn(awkward, kind)
    texts = [text.get_text() for text in (*ax.texts, *ax.get_yticklabels())]
    missing = [name for name in awkward.variables if not any(str(name) in text for text in texts)]
    # These name only their strongest findings.
    assert len(missing) <= (len(awkward.variables) - 2 if kind.endswith(("tests", "total_effects")) else 0)


@pytest.mark.parametrize("kind", ["auto", "pog", "estimates", "confounder_tests", "heatmap"])
def test_on_the_users_own_axes(kind, partial):
    ax = Figure((4, 3)).add_subplot()
    assert partial.plot(kind, ax=ax) is ax
    assert tuple(ax.figure.get_size_inches()) == (4, 3)
    assert ax.texts or ax.images or ax.collections


def test_the_graph_shows_each_kind_of_link_and_runs_by_tier(partial, awkward):
    ax = drawn(partial)
    places = {text.get_text(): text.get_position() for text in ax.texts}
    assert places["x"][0] < places["m"][0]
    assert f"{partial.effect('x', 'm').estimate:.2f}" in places
    assert [text.get_text() for text in ax.get_legend().texts] == ["positive direct effect", "undetermined"]
    styles = [line.get_linestyle() for line in drawn(awkward).lines]
    assert (styles.count("-"), styles.count("--")) == (len(awkward.edges), len(awkward.confounders))


@settings(max_examples=12)
@given(st.integers(2, 12), st.integers(0, 10**6))
def test_no_link_is_hidden_behind_a_node(n, seed):
    rng = np.random.default_rng(seed)
    tier = np.unique(rng.integers(0, rng.integers(1, n + 1), n), return_inverse=True)[1]
    sizes = rng.uniform((36, 26), (150, 52), (n, 2))
    ends = np.array([rng.choice(n, 2, replace=False) for _ in range(2 * n)])
    layout = arrange(tier, sizes, ends, rng.random(len(ends)) < 0.3, np.ones(len(ends)))
    apart = abs(layout.centres[:, None] - layout.centres) >= (sizes[:, None] + sizes) / 2
    assert (apart.any(2) | np.eye(n, dtype=bool)).all()
    for pair, curve in zip(ends, layout.curves, strict=True):
        beyond = (abs(curve[:, None] - layout.centres) - sizes / 2).max(2)
        assert (beyond > 0).all()
        assert beyond[0, pair[0]] < 4
        assert beyond[-1, pair[1]] < 4


def findings(n, edges):
    table = pd.DataFrame(edges, columns=["cause", "effect", "estimate"])
    nothing = pd.DataFrame(columns=["kind", "var1", "var2"])
    return Tables(range(n), [range(n)], table, nothing, nothing)


def test_heat_maps_take_over_with_the_cause_in_the_row():
    ax = draw_graph(findings(60, [(i, i + 1, 0.5) for i in range(59)]), Figure())
    cells = ax.images[-1].get_array()
    assert (cells[0, 1], cells.mask[1, 0], cells.count()) == (0.5, True, 59)
    assert ax.get_ylabel().startswith("cause")


def test_a_huge_heat_map_loses_no_link():
    ax = draw_graph(findings(1000, [(17 * i, 999 - 13 * i, -1.0) for i in range(40)]), Figure())
    assert ax.images[-1].get_array().sum() == -40


def test_few_links_among_many_variables_are_still_a_graph():
    ax = draw_graph(findings(100, [(0, 1, 0.5), (1, 0, 0.2)]), Figure())
    assert "98 variables with no link are not drawn" in [text.get_text() for text in ax.get_legend().texts]


def test_an_unbounded_interval_ends_in_arrows():
    model = lcd.LinearSEM({("x", "y"): 0.5}, {("x", "y"): 0.5})
    data = model.sample(200, rng=0).data.assign(z=np.random.default_rng(3).normal(size=200))
    result = lcd.discover([lcd.Experiment(data, instruments={"z": "x"})])
    assert np.isinf(result.effect("x", "y").ci_high)
    ax = drawn(result, "estimates")
    (line,) = ax.collections[0].get_segments()
    assert tuple(line[:, 0]) == ax.get_xlim()


def test_an_unknown_kind(partial):
    with pytest.raises(ValueError, match="The kinds are 'auto'"):
        partial.plot("pie")
