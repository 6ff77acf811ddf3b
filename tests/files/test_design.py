"""Labels, design files, and the real studies in examples/."""

from pathlib import Path

import numpy as np
import pytest

import latentcd as lcd

ROOT = Path(__file__).parents[2]


def table(*labels, names="A,B,CD4+"):
    return f"{names},target\n" + "".join(f"{i}.5,1,2,{label}\n" for i, label in enumerate(labels))


def done(study):
    return {e.name: (e.describe(), len(e.data)) for e in study.experiments}


def test_spellings_of_one_condition_are_one_experiment(read):
    study = read(table("A+ctrl", "ctrl+A", "A", "B+A", "a + b", "ctrl", "CTRL+ctrl", "CD4++A"))
    assert done(study) == {
        "ctrl": ("passive", 2),
        "A": ("shifted 'A'", 3),
        "B+A": ("shifted 'B', 'A'", 2),
        "CD4++A": ("shifted 'CD4+', 'A'", 1),
    }


def test_mapped_labels_stay_apart_and_may_be_joined(read):
    conditions = {"dose_*": "a", "ko": {"clamped": "B"}}
    assert done(read(table("ctrl", "dose_1", "dose_2", "ko+A"), conditions=conditions)) == {
        "ctrl": ("passive", 1),
        "dose_1": ("shifted 'A'", 1),
        "dose_2": ("shifted 'A'", 1),
        "ko+A": ("clamped 'B'; shifted 'A'", 1),
    }


def test_a_star_in_a_real_label_is_no_pattern(read):
    study = read(table("ctrl", "H*2", "H*1:2", names="H*2,H*1:2,C"), skip="H*2")
    assert list(done(study)) == ["ctrl", "H*1:2"]


def test_names_that_differ_only_in_case_stay_apart(read):
    assert done(read(table("ctrl", "ab", "AB", names="ab,AB,C")))["AB"] == ("shifted 'AB'", 1)
    with pytest.raises(ValueError, match="'Ab' could mean 'ab' or 'AB'"):
        read(table("ctrl", "Ab", names="ab,AB,C"))


def test_what_is_done_everywhere_gives_way_to_a_label(read):
    study = read(table("ctrl", "A", "B"), kind="clamped", randomized="A", instruments={"CD4+": "B"})
    assert [e.describe() for e in study.experiments] == [
        "randomized 'A'; instrument 'CD4+' on 'B'",
        "clamped 'A'; instrument 'CD4+' on 'B'",
        "randomized 'A'; clamped 'B'",
    ]


def test_an_empty_label_means_what_the_user_says(read):
    text = table("ctrl", "", "A", "other")
    assert done(read(text, baseline=["ctrl", ""], skip="other"))["(empty label)"] == ("passive", 1)
    assert list(done(read(text, skip="", skip_unknown=True))) == ["ctrl", "A"]
    with pytest.raises(ValueError, match="empty in row 3"):
        read(text, skip_unknown=True)


def test_an_experiment_on_an_unmodelled_column_is_no_baseline(read):
    study = read(table("ctrl", "A", "CD4+", "A+CD4+"), variables=["A", "B"])
    assert list(done(study)) == ["ctrl", "A"]
    assert "not among the variables: the conditions 'CD4+', 'A+CD4+'" in study.notes[0]


def test_logs(read):
    text = "A,B,target\n1,0,ctrl\n4,1,A\n-5,?,junk\n"
    study = read(text, log=True, log_offset=1, skip="junk")
    np.testing.assert_allclose(study.experiments[1].data, np.log([[5, 2]]))
    assert read(text, log="A", skip="junk").experiments[1].data.iloc[0].tolist() == [np.log(4), 1]
    with pytest.raises(ValueError, match=r"'B' is 0 in row 2 of data\.csv.*`log_offset`"):
        read(text, log=True, skip="junk")


def test_a_slip_does_not_make_a_control_categorical(read):
    text = "A,B,age,target\n1,2,30,ctrl\n2,1,41,A\n3,3,3O,A\n"
    with pytest.raises(ValueError, match=r"'age' holds '3O' in row 4.*`categorical`"):
        read(text, controls="age")
    assert read(text, categorical="age").experiments[1].data["age"].tolist() == ["41", "3o"]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"baseline": None}, r"'ctrl' is neither a target nor the baseline \(see row 2.*`baseline`.*`skip`"),
        ({"baseline": "ctl"}, "'ctl', which no row or file has. Did you mean 'ctrl'"),
        ({"kind": None}, "'A' names a target.*`kind`"),
        ({"kind": "knockout"}, "`kind` is one of"),
        ({"condition": "targets"}, "Did you mean 'target'"),
        ({"condition": None}, "name its column of labels with `condition`"),
        ({"conditions": {"A": "Bb"}}, "'Bb' is a target, but not a column.*Did you mean 'B'"),
        ({"conditions": {"A": {"clamped": "A", "shifted": "A"}}}, "both clamped and shifted"),
        ({"skip": ["ctrl", "A"]}, "No condition is left"),
        ({"variables": ["A", "B"], "controls": "B"}, "another role"),
        ({"basline": "ctrl"}, "Did you mean 'baseline'"),
        ({"knowledge": {"tiers": ["A", "Z"]}}, "'Z' is named in the knowledge"),
    ],
)
def test_mistakes_are_named(settings, message, read):
    with pytest.raises(ValueError, match=message):
        read(table("ctrl", "A"), **settings)


DESIGN = """
data = "rows.csv"
condition = "target"
baseline = "ctrl"
kind = "shifted"

[conditions]
drug = { clamped = ["b"] }

[knowledge]
tiers = [["a"], ["B", "CD4+"]]
forbidden = [["B", "CD4+"]]
"""


def test_a_design_file_finds_its_data_and_yields_to_keywords(tmp_path):
    (tmp_path / "rows.csv").write_text(table("ctrl", "A", "drug"))
    (path := tmp_path / "study.toml").write_text("\ufeff" + DESIGN, encoding="utf-8")
    study = lcd.read_study(path, kind="clamped", knowledge={"forbidden": [("A", "B")]})
    assert [e.describe() for e in study.experiments] == ["passive", "clamped 'A'", "clamped 'B'"]
    assert study.knowledge == lcd.Knowledge(tiers=["A", ["B", "CD4+"]], forbidden=[("B", "CD4+"), ("A", "B")])
    assert [source.name for source in study.inputs] == ["study.toml", "rows.csv"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (DESIGN + "log = true\n", "'log' is not a setting of knowledge. Move it above"),
        (DESIGN.replace("[knowledge]", "log = true\n[knowledge]"), r"conditions\.log"),
        (DESIGN.replace("clamped", "clampd"), "Did you mean 'clamped'"),
        (DESIGN.replace('"ctrl"', "ctrl"), "not valid TOML.*line 4"),
        (DESIGN + 'acyclic = "no"\n', "true or false"),
        (DESIGN.replace('[["B", "CD4+"]]', '["B", "CD4+"]'), "list of pairs"),
    ],
)
def test_mistakes_in_a_design_file(text, message, tmp_path):
    (tmp_path / "rows.csv").write_text(table("ctrl", "A", "drug"))
    (tmp_path / "study.toml").write_text(text)
    with pytest.raises(ValueError, match=message):
        lcd.read_study(tmp_path / "study.toml")


def test_the_light_tunnel_has_its_twelve_edges_and_its_hidden_leds(shared):
    result = lcd.discover(
        lcd.read_study(ROOT / "examples/light_tunnel.toml", shared / "chamber/dataframe_cont_ext.csv")
    )
    expected = {(colour, sensor) for colour in result.variables[:3] for sensor in result.variables[3:]}
    assert set(zip(result.edges.cause, result.edges.effect, strict=True)) == expected
    assert set(result.confounders.iloc[0][["var1", "var2"]]) == {"ir_2", "vis_2"}


def test_sachs_is_read_from_its_fourteen_files(shared):
    study = lcd.read_study(ROOT / "examples/sachs.toml", shared / "sachs/xls")
    assert (len(study.experiments), len(study.variables)) == (14, 11)
    assert sum(len(e.data.dropna()) for e in study.experiments) == 11_672
    means = {e.name: e.data["PIP2"].mean() for e in study.experiments}
    assert means["5. cd3cd28+psitect"] - means["1. cd3cd28"] == pytest.approx(-3.0, abs=0.01)


def test_the_screen_is_read_from_its_two_files(shared):
    study = lcd.read_study(ROOT / "examples/rpe1.toml", shared / "rpe1/*.csv")
    assert {e.shifted for e in study.experiments} == {(), *((name,) for name in study.variables)}
    assert sum(len(e.data) for e in study.experiments) == 11_485 + 1_865


def test_labels_that_name_no_variable_may_be_kept_with_unknown_targets(read):
    text = table("ctrl", "A", "STAT3", "stat3+ctrl", "A+STAT3", "B", "blank", names="A,B,STAT1")
    with pytest.raises(ValueError, match="`keep_unknown`") as refusal:
        read(text, skip="blank")
    assert "Did you mean" not in str(refusal.value)
    study = read(text, skip="blank", keep_unknown=True, kind="clamped", variables=["A", "STAT1"])
    assert done(study) == {
        "ctrl": ("passive", 1),
        "A": ("clamped 'A'", 1),
        "STAT3": ("shifted unknown targets", 2),
        "A+STAT3": ("clamped 'A'; shifted unknown targets", 1),
        "B": ("shifted unknown targets", 1),
    }
    assert "Kept with unknown targets: the conditions 'STAT3'" in study.notes[-1]
    with pytest.raises(ValueError, match=r"'ctrl;' in row 3 of data.csv is nearly 'ctrl'"):
        read(table("ctrl", "ctrl;"), keep_unknown=True)
    with pytest.raises(ValueError, match="Give only one"):
        read(text, keep_unknown=True, skip_unknown=True)


def test_a_design_file_states_unknown_targets_and_reliabilities(tmp_path):
    (tmp_path / "data.csv").write_text(table("ctrl", "drug", "both", "other"))
    (tmp_path / "study.toml").write_text(
        'data = "data.csv"\ncondition = "target"\nbaseline = "ctrl"\nskip_unknown = true\n'
        '[conditions]\ndrug = "?"\nboth = { clamped = "A", shifted = "?" }\n'
        "[knowledge]\nreliability = { a = 0.8, B = 0.5 }\n"
    )
    study = lcd.read_study(tmp_path / "study.toml", knowledge=lcd.Knowledge(reliability={"B": 0.6}))
    assert [e.describe() for e in study.experiments[1:]] == [
        "shifted unknown targets",
        "clamped 'A'; shifted unknown targets",
    ]
    assert study.knowledge == lcd.Knowledge(reliability={"A": 0.8, "B": 0.6})
    kept = lcd.read_study(tmp_path / "study.toml", keep_unknown=True, conditions={"drug": lcd.UNKNOWN})
    assert [e.name for e in kept.experiments if e.unknown] == ["drug", "both", "other"]
