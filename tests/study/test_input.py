"""Bad input is refused in the user's names, and awkward but valid input changes nothing."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import latentcd as lcd

MODEL = lcd.LinearSEM({("a", "b"): 0.8, ("b", "c"): -0.6}, {("a", "c"): 0.5})
DESIGN = [{}, {"randomized": "a"}, {"clamped": "b"}, {"shifted": "c"}, {"instruments": {"z": "b"}}]
methods = pytest.mark.parametrize("method", ["auto", "iv", "paths"])


def study(change=lambda frame: frame, seed=0):
    tables = [experiment.data for experiment in MODEL.run(DESIGN, 300, rng=seed)]
    return [
        lcd.Experiment(change(table), name=f"arm {k}", **roles)
        for k, (table, roles) in enumerate(zip(tables, DESIGN, strict=True))
    ]


def p_values(result, rename=lambda name: name):
    def key(row):
        pair = rename(row.var1), rename(row.var2)
        return row.stage, frozenset(pair) if row.stage == "confounder" else pair, row.decision

    return {key(row): row.p_value for row in result.tests.itertuples()}


def assert_same(result, expected, rename=lambda name: name):
    assert p_values(result, rename) == pytest.approx(p_values(expected), rel=1e-3, abs=1e-12)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda t: t.assign(d=0.1), "'d' is constant in every experiment"),
        (lambda t: t.assign(d=-3 * t.c), "'d' is a copy or an exact linear function of 'c'"),
        (lambda t: t.assign(d=t.a + t.c + 1), "'d' is a copy .* of 'a', 'c'"),
        (lambda t: t.assign(d="x"), "'d' is not numeric in experiment 'arm 0'.*`variables`"),
        (lambda t: t.assign(d=pd.Timestamp("2020")), "'d' is not numeric"),
        (lambda t: t.assign(d=np.arange(len(t))), "'d' counts the rows.*`variables`"),
        (
            lambda t: t.assign(c=t.c.mask(t.index == 3, np.inf)),
            "'c' has infinite values in experiment 'arm 0'",
        ),
        (lambda t: t.assign(c=np.nan), "no complete rows in experiment 'arm 0': values are missing in 'c'"),
        (lambda t: t.assign(z=1) if "z" in t else t, "instrument 'z' is constant in experiment 'arm 4'"),
        (lambda t: t.assign(z=2 * t.b) if "z" in t else t, "'b' is collinear with 'z'.*`randomized`"),
        (
            lambda t: t.rename(columns={"c": "C"}) if "z" in t else t,
            "'C' is a variable, but not a column of experiment 'arm 0'. Did you mean 'c'",
        ),
        (
            lambda t: t.rename(columns={"a": "A"}),
            "'a' is not a column of experiment 'arm 1'.*Did you mean 'A'",
        ),
        (lambda t: t.rename(columns={"c": "a"}), "more than one column is called 'a'"),
    ],
)
def test_bad_columns(change, message):
    with pytest.raises(ValueError, match=message):
        lcd.discover(study(change))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"variables": ["a", "b", "c", "z"]}, "'z' is both a variable and an instrument"),
        ({"controls": "a"}, "'a' is a target of experiment 'arm 1' but a control"),
        ({"variables": ["a", "b"]}, "'c' is a target of experiment 'arm 3' but not among the variables"),
        ({"variables": list("abc"), "weights": "u"}, "weights 'u' are negative"),
        ({"cluster": "u", "cov_type": "classical"}, "Clustered errors are robust"),
        ({"method": "path"}, "Did you mean 'paths'"),
        ({"alpha": 5}, "between 0 and 1"),
        ({"variables": list("abc"), "knowledge": lcd.Knowledge(forbidden=[("a", "B")])}, "Did you mean 'b'"),
    ],
)
def test_bad_options(options, message):
    noise = np.random.default_rng(0).normal(size=300)
    with pytest.raises(ValueError, match=message):
        lcd.discover(study(lambda t: t.assign(u=noise, v=2 * noise)), **options)


@pytest.mark.parametrize("batch", [lambda k: f"plate {k}", lambda k: float(k == 2)])
def test_a_control_that_absorbs_a_knock_out_is_named(batch):
    arms = enumerate(zip(study(), DESIGN, strict=True))
    batched = [lcd.Experiment(e.data.assign(batch=batch(k)), name=e.name, **roles) for k, (e, roles) in arms]
    with pytest.raises(ValueError, match=r"control 'batch.*collinear with the interventions.*'arm 2'"):
        lcd.discover(batched, controls="batch")


@methods
def test_batches_that_each_hold_a_baseline_are_adjusted_for(method):
    design = [{}, {"shifted": "a"}, {"shifted": "b"}, {}, {"shifted": "c"}]
    batched = [
        lcd.Experiment((e.data + 5 * (k > 2)).assign(batch=str(k > 2)), **roles)
        for k, (e, roles) in enumerate(zip(MODEL.run(design, 2000, rng=0), design, strict=True))
    ]
    assert MODEL.score(lcd.discover(batched, controls="batch", method=method, alpha=0.001)).perfect


def test_a_lone_knock_out_needs_a_baseline():
    with pytest.raises(ValueError, match=r"'b' is constant.*Add a baseline"):
        lcd.discover([study()[2]])


def test_a_randomized_target_without_spread_is_sent_to_clamped():
    with pytest.raises(ValueError, match=r"'b' is randomized in experiment 2 .*`clamped`"):
        lcd.discover([study()[0], lcd.Experiment(study()[2].data, randomized="b")])


def test_a_target_has_one_role():
    with pytest.raises(ValueError, match="'a' is both randomized and clamped"):
        lcd.Experiment(study()[0].data, randomized="a", clamped="a")


@pytest.mark.parametrize(
    ("columns", "message"), [(17_000, "limit is 5,000.*`variables`"), (60, "44 complete rows for 60")]
)
def test_too_wide(columns, message):
    with pytest.raises(ValueError, match=message):
        lcd.discover([lcd.Experiment(np.random.default_rng(0).normal(size=(44, columns)))])


@pytest.mark.parametrize(
    ("knowledge", "message"),
    [
        ({"forbidden": [("a", "b")], "required": [("a", "b")]}, "both required and forbidden"),
        (
            {"tiers": ["a", "b"], "required": [("b", "c"), ("c", "a")]},
            "'b' -> 'a' follows .* against the tiers",
        ),
        ({"required": [("a", "b"), ("b", "a")], "acyclic": True}, "closes a loop"),
        ({"tiers": [["a", "b"], "a"]}, "'a' in more than one tier"),
        ({"forbidden": ("a", "b")}, "a list of pairs"),
    ],
)
def test_contradictory_knowledge(knowledge, message):
    with pytest.raises(ValueError, match=message):
        lcd.Knowledge(**knowledge)


@methods
def test_knowledge_is_obeyed(method):
    knowledge = lcd.Knowledge(forbidden=[("a", "b")], required=[("a", "c")], unconfounded=[("b", "c")])
    result = lcd.discover(study(), knowledge=knowledge, method=method)
    edges = set(zip(result.edges.cause, result.edges.effect, strict=True))
    assert ("a", "c") in edges
    assert ("a", "b") not in edges
    assert result.effect("a", "b").decision == "ruled out"
    assert {"b", "c"} not in [{row.var1, row.var2} for row in result.confounders.itertuples()]


@pytest.mark.parametrize(
    ("matrix", "message"),
    [
        ([[1, 0.5], [0.2, 1]], "not symmetric"),
        ([[1, 2], [2, 1]], "not positive"),
        ([[1, np.nan], [0, 1]], "finite"),
    ],
)
def test_bad_covariance_matrices(matrix, message):
    with pytest.raises(ValueError, match=message):
        lcd.Experiment.from_covariance(matrix, 10)


def test_a_knock_out_given_by_its_covariance_needs_means():
    with pytest.raises(ValueError, match="needs `means`"):
        lcd.discover([study()[0], lcd.Experiment.from_covariance(study()[2].data.cov(), 300, clamped="b")])


@methods
def test_covariances_give_the_classical_result_of_their_rows(method):
    summaries = [
        lcd.Experiment.from_covariance(e.data.cov(), len(e.data), means=e.data.mean(), **roles)
        for e, roles in zip(study(), DESIGN, strict=True)
    ]
    assert_same(
        lcd.discover(summaries, method=method), lcd.discover(study(), method=method, cov_type="classical")
    )


@methods
@settings(max_examples=5)
@given(st.integers(0, 10**6))
def test_order_and_units_change_nothing(method, seed):
    rng = np.random.default_rng(seed)
    changed = study(
        lambda t: t.assign(a=t.a * 1e-8, b=t.b * 1e8, c=t.c + 1e9)[rng.permutation(t.columns)], seed
    )
    shuffled = [changed[k] for k in rng.permutation(len(changed))]
    assert_same(lcd.discover(shuffled, method=method), lcd.discover(study(seed=seed), method=method))


@pytest.mark.parametrize("method", ["iv", "paths"])
def test_missing_values_cost_rows_only_in_used_columns(method):
    def holes(table):
        return table.assign(a=table.a.astype("Float64").mask(table.index < 7), unused=np.nan)

    result = lcd.discover(study(holes), variables=list("abc"), method=method)
    assert_same(result, lcd.discover(study(lambda t: t.iloc[7:]), method=method))
    assert [sample.left_out for sample in result.setup.labels.experiments] == [7] * 5
    assert "by the column that they lack: 'a' (35)." in result.summary()


@methods
def test_a_clamped_targets_spread_and_a_randomized_experiments_offset_are_ignored(method):
    changed, wobble = study(), np.resize([-0.5, 0.5], 300)
    changed[2] = lcd.Experiment(changed[2].data.assign(b=lambda t: t.b + wobble), clamped="b")
    changed[1] = lcd.Experiment(changed[1].data + np.array([5, -40, 3]), randomized="a")
    assert_same(lcd.discover(changed, method=method), lcd.discover(study(), method=method))


@methods
def test_booleans_and_categories_are_indicator_columns(method):
    site = np.resize(["north", "south", "west"], 300)

    def labelled(table):
        return table.assign(
            site=site, a=table.a + (site == "west"), **({"z": table.z > 0} if "z" in table else {})
        )

    def coded(table):
        return pd.get_dummies(labelled(table), columns=["site"]).astype(float).drop(columns="site_west")

    assert_same(
        lcd.discover(study(labelled), controls="site", method=method),
        lcd.discover(study(coded), controls=["site_north", "site_south"], method=method),
    )


@methods
@pytest.mark.parametrize(
    "names",
    [[0, 1, 2], [2, "0", "p44/42"], ["<b>", "=1+1", "$x_{$"], ["a b", "in", "\N{GREEK SMALL LETTER BETA}"]],
)
def test_awkward_names(method, names):
    new = dict(zip("abc", names, strict=True))
    renamed = [
        lcd.Experiment(
            e.data.rename(columns=new),
            **{kind: {"z": new[to["z"]]} if kind == "instruments" else new[to] for kind, to in roles.items()},
        )
        for e, roles in zip(study(), DESIGN, strict=True)
    ]
    result = lcd.discover(renamed, method=method)
    assert_same(result, lcd.discover(study(), method=method), {name: old for old, name in new.items()}.get)
    assert f"{names[0]} directly causes {names[1]}" in result.explain(names[1], names[0])
    assert str(names[2]) in result.summary()
    assert "<b>" not in result._repr_html_()


def test_the_callers_data_is_neither_changed_nor_watched():
    experiments = study()
    before = [experiment.data.copy() for experiment in experiments]
    result = lcd.discover(experiments)
    for experiment, copy in zip(experiments, before, strict=True):
        pd.testing.assert_frame_equal(experiment.data, copy)
        experiment.data.iloc[:] = 0.0
    pd.testing.assert_frame_equal(result.total_effects, lcd.discover(study()).total_effects)


def test_arrays_have_numbered_columns():
    tables = [
        e.data.to_numpy() for e in MODEL.run([{}, *({"randomized": name} for name in "abc")], 500, rng=0)
    ]
    result = lcd.discover(
        [lcd.Experiment(table, randomized=[k - 1] if k else []) for k, table in enumerate(tables)]
    )
    assert result.edges[["cause", "effect"]].values.tolist() == [[0, 1], [1, 2]]


def test_reliabilities_are_compared_by_value_and_placed_by_name():
    knowledge = lcd.Knowledge(reliability={"c": 0.8, "a": 1})
    assert {knowledge} == {lcd.Knowledge(reliability=pd.Series({"a": 1.0, "c": 0.8}))}
    assert knowledge != lcd.Knowledge(reliability={"c": 0.7, "a": 1})
    np.testing.assert_array_equal(knowledge.constraints(list("abc")).reliability, [1, np.nan, 0.8])
    with pytest.raises(ValueError, match="names 'c', which is not a variable"):
        knowledge.constraints(list("ab"))


@pytest.mark.parametrize("share", [0, 80, -0.5, np.nan, "0.8", True])
def test_a_reliability_is_a_share(share):
    with pytest.raises(ValueError, match=r"reliability of 'a' is the share .* at most 1"):
        lcd.Knowledge(reliability={"a": share})
