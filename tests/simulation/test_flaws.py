"""Each flaw against the exact moments of the model that it amounts to."""

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import latentcd as lcd
from latentcd.cli import main

MODEL = lcd.LinearSEM(
    {("a", "b"): 8.0, ("b", "c"): -0.07, ("c", "d"): 0.6, ("d", "b"): 5.0},
    {("a", "c"): 0.4},
    variances={"b": 100},
    intercepts=[1, -20, 3, 0],
)
NAMES = list(MODEL.variables)
SHIFTS = [{}, *({"shifted": name} for name in NAMES)]
MIXED = [{}, {"shifted": "a"}, {"clamped": "b"}, {"randomized": {"c": 3}}, {"instruments": {"z": "d"}}]
PASSIVE = MODEL.exact().data
SPREAD = pd.Series(np.sqrt(np.diag(PASSIVE.covariance)), NAMES)
ROWS = 40_000


def run(design, n=ROWS, **flaws):
    return MODEL.run(design, n, flaws=lcd.Flaws(**flaws), rng=3)


def assert_moments(rows, covariance, means):
    """Within five standard errors, those of a normal sample."""
    spread = np.sqrt(np.diag(covariance)) + 1e-9
    assert (abs(rows.mean() - means) <= 5 * spread / np.sqrt(len(rows))).all()
    assert (abs(rows.cov() - covariance) <= 5 * np.outer(spread, spread) * np.sqrt(2 / len(rows))).all(
        axis=None
    )


def changes(design, n=50, **flaws):
    """The flawed study, and what the flaws add to each table."""
    study = run(design, n, **flaws)
    return study, [flawed.data - ideal.data for flawed, ideal in zip(study, run(design, n), strict=True)]


def test_without_flaws_a_generator_is_left_where_the_errors_leave_it():
    ours, theirs = np.random.default_rng(0), np.random.default_rng(0)
    (passive,) = lcd.LinearSEM(variables=NAMES).run([{}], 5, flaws=lcd.Flaws(), rng=ours)
    np.testing.assert_array_equal(passive.data, theirs.standard_normal((5, 4)))
    assert ours.random() == theirs.random()


def test_batch_offsets_move_the_readings_and_nothing_downstream():
    study, added = changes(MIXED, batch=0.3)
    for change, (_, offsets) in zip(added, study.offsets.iterrows(), strict=True):
        np.testing.assert_allclose(change[NAMES], np.tile(offsets, (50, 1)), atol=1e-9)
    assert study.offsets.loc["3", "b"] == study.offsets.loc["4", "c"] == 0
    many = run([{}] * 500, 1, batch=0.3).offsets / SPREAD
    assert many.std().tolist() == pytest.approx([0.3] * 4, rel=0.15)


def test_the_shared_response_is_one_pattern_of_pushes_on_the_equations():
    study, added = changes(MIXED, response=0.5)
    assert not study.response.loc["1"].any()
    for step, change, (_, pushes) in zip(MIXED[1:], added[1:], study.response[1:].iterrows(), strict=True):
        assert (pushes != 0).sum() == 3
        pushed = MODEL.exact(**step, unnamed=pushes[pushes != 0].to_dict()).data.means
        np.testing.assert_allclose(change.mean(), pushed - MODEL.exact(**step).data.means, atol=1e-9)
    ratios = study.response.loc["2", ["c", "d"]] / study.response.loc["3", ["c", "d"]]
    assert ratios["c"] == pytest.approx(ratios["d"])


def test_off_target_hits_of_every_kind_are_those_listed():
    study = run(MIXED, off_target=1)
    hits = study.targets.query("not named")
    assert hits.experiment.tolist() == ["2", "3", "4", "5"]
    shift, clamp, slope, instrument = ({hit.variable: hit.size} for hit in hits.itertuples())
    B = MODEL.B.copy()
    B[:, MODEL.index("c")] += MODEL.vector(slope)
    with_slope = lcd.LinearSEM.from_matrices(B, MODEL.omega, variables=NAMES, intercepts=MODEL.intercepts)
    expected = [
        MODEL.exact(),
        MODEL.exact(shifted="a", unnamed=shift),
        MODEL.exact(clamped="b", unnamed=clamp),
        with_slope.exact(randomized={"c": 3}),
        MODEL.exact(instruments={"z": {"d": 1, **instrument}}),
    ]
    for experiment, exact in zip(study, expected, strict=True):
        assert_moments(experiment.data, exact.data.covariance, exact.data.means)
    sizes = hits["size"].abs() * [1, 1, 3, 1] / np.where(hits.variable == "b", 10, 1)
    assert sizes.between(0.5, 1.5).all()


@pytest.mark.parametrize("reliability", [0.5, {"b": 0.6}])
def test_noise_adds_to_the_variances_alone(reliability):
    study = run([{}], reliability=reliability)
    noise = np.diag(SPREAD**2 * (1 / study.reliability - 1))
    assert_moments(study[0].data, PASSIVE.covariance + noise, PASSIVE.means)
    assert study.reliability.between(0.5, 1).all()
    assert (study.reliability < 1).sum() == (4 if reliability == 0.5 else 1)


def test_saturated_rows_solve_the_bent_equations_with_the_same_errors():
    design = [{"shifted": "a"}, {"clamped": "c"}]
    for bent, straight in zip(run(design, 50, saturation=0.6), run(design, 50), strict=True):
        acting = PASSIVE.means + SPREAD * np.tanh(0.6 * (bent.data - PASSIVE.means) / SPREAD) / 0.6
        errors = bent.data - acting.to_numpy() @ MODEL.B.T
        expected = straight.data - straight.data.to_numpy() @ MODEL.B.T
        free = [name for name in NAMES if name not in bent.clamped]
        np.testing.assert_allclose(errors[free], expected[free], atol=1e-7)
    assert (bent.data["c"] == 2).all()


def test_damping_scales_the_targets_equation():
    gain = np.array([1, 1, 0.4, 1])
    damped = lcd.LinearSEM.from_matrices(
        gain[:, None] * MODEL.B, MODEL.omega * np.outer(gain, gain), variables=NAMES
    ).exact(shifted="c")
    (experiment,) = run([{"shifted": "c"}], damping=0.6)
    assert_moments(experiment.data, damped.data.covariance, PASSIVE.means + damped.data.means)


def test_a_failed_intervention_leaves_the_passive_system():
    study = run([{"shifted": "a"}, {"instruments": {"z": "b"}}], failed=1, damping=0.5)
    for experiment in study:
        assert_moments(experiment.data[NAMES], PASSIVE.covariance, PASSIVE.means)
    assert study.targets["size"].tolist() == [0, 0]


def test_a_masked_shift_shows_everywhere_but_in_its_target():
    study = run(SHIFTS, failed=0.25, masked=0.75)
    assert study.targets.masked.tolist() == (study.targets["size"] != 0).tolist()
    assert study.targets.masked.sum() == 3
    for hit in study.targets.query("masked").itertuples():
        exact = MODEL.exact(shifted=hit.variable).data
        means = exact.means.where(exact.means.index != hit.variable, PASSIVE.means)
        assert_moments(study[int(hit.experiment) - 1].data, exact.covariance, means)


def test_unknown_targets_change_only_what_is_declared():
    study, added = changes(SHIFTS, unknown=0.5)
    assert max(abs(change).max(axis=None) for change in added) < 1e-9
    hidden = [str(k + 1) for k, experiment in enumerate(study) if experiment.unknown]
    assert study.targets.query("not named").experiment.tolist() == hidden
    assert len(hidden) == 2


def test_the_outliers_listed_are_the_cells_that_changed_and_are_still_there():
    study, added = changes(MIXED, 500, outliers=0.05, missing=0.3)
    errors = pd.concat(added, keys=study.offsets.index).stack()
    listed = study.outliers.set_index(["experiment", "row", "variable"]).error
    assert errors[errors.abs() > 1e-9].to_dict() == pytest.approx(listed.to_dict())
    assert (listed.abs() / SPREAD[study.outliers.variable].to_numpy()).between(8, 30).all()
    assert len(listed) == pytest.approx(18 * 500 * 0.05 * 0.7, rel=0.2)


def test_what_was_set_is_never_missing_and_a_target_is_always_a_column():
    study = run(MIXED, 2000, missing=0.25)
    assert study[0].data.isna().mean().tolist() == pytest.approx([0.25] * 4, abs=0.04)
    assert all(study[k].data[name].notna().all() for k, name in [(2, "b"), (3, "c"), (4, "z")])
    columns = [e.columns for e in run(MIXED, 5, unrecorded=1)]
    assert columns == [tuple(NAMES), ("a",), ("b",), ("c",), ("d", "z")]


@pytest.mark.parametrize(
    ("flaws", "message"),
    [
        ({"missing": 25}, "`missing` is a share from 0 to 1; got 25"),
        ({"batch": np.nan}, "`batch` is a finite number"),
        ({"reliability": 0}, "above 0"),
        ({"reliability": {"A": 0.5}}, "Did you mean 'a'"),
        ({"failed": 0.6, "masked": 0.6}, "add to at most 1"),
        ({"masked": 0.5}, "`masked` needs a shift"),
        ({"damping": 0.5}, "`damping` needs a shift"),
        ({"unknown": 0.5}, "only clamps or shifts"),
    ],
)
def test_a_flaw_that_cannot_be_is_refused(flaws, message):
    with pytest.raises(ValueError, match=message):
        run([{"randomized": "a"}], 5, **flaws)


def test_a_simulation_study_takes_flaws():
    grid = {"models": MODEL, "designs": SHIFTS, "methods": "iv", "runs": 1, "rng": 0}
    assert lcd.simulation_study(**grid, sizes=ROWS).table.rms_error.sum() != pytest.approx(
        lcd.simulation_study(**grid, sizes=ROWS, flaws=lcd.Flaws(batch=1)).table.rms_error.sum()
    )
    with pytest.raises(ValueError, match="Give finite `sizes`"):
        lcd.simulation_study(**grid, sizes=np.inf, flaws=lcd.Flaws(batch=1))


def test_the_command_writes_the_truth_in_the_terms_of_its_data(tmp_path):
    words = "simulate --variables 4 --rows 100 --kind shifted --outliers 0.01 --unknown 0.5 --off-target 0.25"
    assert CliRunner().invoke(main, [*words.split(), "--out", str(tmp_path)]).exit_code == 0
    data, outliers, targets = (
        pd.read_csv(tmp_path / f"{name}.csv") for name in ("data", "true_outliers", "true_targets")
    )
    assert len(outliers) > 5
    for cell in outliers.itertuples():
        assert data.target[cell.row] == cell.experiment
        assert data[cell.variable][cell.row] == pytest.approx(cell.error, rel=0.6)
    assert set(targets.experiment) == set(data.target) - {"ctrl"}
    assert (~targets.named).sum() == 3


def test_the_commands_incomplete_study_reads_back_as_it_was_simulated(tmp_path):
    words = "simulate --variables 4 --rows 50 --kind shifted --unknown 0.5 --unrecorded 0.3 --missing 0.1"
    assert CliRunner().invoke(main, [*words.split(), "--out", str(tmp_path)]).exit_code == 0
    experiments = lcd.read_study(tmp_path / "study.toml").experiments
    assert (len(experiments), sum(experiment.unknown for experiment in experiments)) == (5, 2)
