"""Files as people save them give the clean file's numbers, or an error that names the cause."""

import gzip

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import latentcd as lcd
from latentcd.files import table
from latentcd.files.numbers import as_number


def csv(rows, **options):
    return rows.to_csv(**{"index": False, "lineterminator": "\n", **options})


def with_cell(rows, row, column, cell):
    changed = rows.astype(object)
    changed.loc[row, column] = cell
    return changed


def grouped(rows, thousands, decimal):
    return rows.assign(beta=[f"{x:,.3f}".translate({44: thousands, 46: decimal}) for x in rows["beta"]])


SAME = {
    "clean": csv,
    "semicolons": lambda rows: csv(rows, sep=";"),
    "decimal commas": lambda rows: csv(rows, sep=";", decimal=","),
    "quoted decimal commas": lambda rows: csv(rows, decimal=","),
    "tabs and decimal commas": lambda rows: csv(rows, sep="\t", decimal=","),
    "pipes": lambda rows: csv(rows, sep="|"),
    "grouped thousands": lambda rows: csv(grouped(rows, ",", ".")),
    "German thousands": lambda rows: csv(grouped(rows, ".", ","), sep=";", decimal=","),
    "byte-order mark": lambda rows: "\ufeff" + csv(rows, quoting=1),
    "CRLF": lambda rows: csv(rows, lineterminator="\r\n"),
    "CR": lambda rows: csv(rows, lineterminator="\r"),
    "title": lambda rows: "Screen 3, May 2024\n\n" + csv(rows),
    "padded title": lambda rows: "Screen 3;;;\nPlates:;12;;\n;;;\n" + csv(rows, sep=";"),
    "title with as many commas": lambda rows: "Genes, doses, plates, and more\n" + csv(rows),
    "separator hint": lambda rows: "sep=;\n" + csv(rows, sep=";"),
    "empty rows": lambda rows: csv(rows).replace("\n", "\n\n,,,\n  \n", 7) + "\n,,,\n",
    "pandas row numbers": lambda rows: csv(rows, index=True),
    "row numbers at the end": lambda rows: csv(rows.assign(**{"": rows.index})),
    "row numbers saved twice": lambda rows: csv(rows.reset_index(names="Unnamed: 0"), index=True),
    "named row numbers": lambda rows: csv(rows.assign(sample=range(1, len(rows) + 1))),
    "IDs with gaps": lambda rows: csv(rows.assign(ID=np.arange(len(rows)) * 3)),
    "R's write.table": lambda rows: csv(rows, index=True, index_label=False, sep=" "),
    "trailing separators": lambda rows: csv(rows).replace("\n", ",\n"),
    "an empty first column": lambda rows: "".join(f",{line}\n" for line in csv(rows).splitlines()),
    "spaces": lambda rows: csv(rows).replace(",", " , ").replace("+", " + "),
    "upper-case names": lambda rows: csv(rows.rename(columns=str.upper)),
    "mixed-case labels": lambda rows: csv(
        rows.assign(target=rows.target.where(rows.index % 2 == 0, rows.target.str.upper()))
    ),
    "true minus signs": lambda rows: csv(rows).replace("-", "\u2212"),
    "a note below": lambda rows: csv(rows) + "\nSource: the lab\n",
    "a total below": lambda rows: csv(rows) + "{:.2f},{:.2f},{:.2f},Total\n".format(*rows.iloc[:, :3].sum()),
    "UTF-16": lambda rows: csv(rows, sep="\t").encode("utf-16"),
    "a stray full stop": lambda rows: csv(
        with_cell(with_cell(rows, 3, "target", "ctrl."), 30, "target", "beta.")
    ),
}


@pytest.mark.parametrize("form", SAME)
def test_gives_the_clean_numbers(form, rows, read, assert_holds):
    assert_holds(read(SAME[form](rows)))


@pytest.mark.parametrize("form", ["decimal commas", "empty rows", "a total below", "a note below"])
def test_wherever_the_chunks_end(form, rows, read, assert_holds, monkeypatch):
    monkeypatch.setattr(table, "FEWEST_ROWS_PER_CHUNK", 1)
    for size in (7, 30, 59, 60, 61):
        monkeypatch.setattr(table, "CELLS_PER_CHUNK", 5 * size)
        assert_holds(read(SAME[form](rows)))


REFUSED = {
    "a word among numbers": (
        lambda rows: csv(with_cell(rows, 4, "beta", "<0.1")),
        "'beta' holds '<0.1' in row 6",
    ),
    "a percent sign": (lambda rows: csv(with_cell(rows, 0, "beta", "5%")), "'5%' in row 2.*plain number"),
    "two decimal marks": (
        lambda rows: csv(with_cell(rows, 4, "beta", "0,5"), sep=";"),
        "'0,5' in row 6.*`decimal`",
    ),
    "a row too long": (
        lambda rows: csv(rows).replace("ctrl\n", "ctrl\n1,5,2,3,ctrl\n", 1),
        "Row 3 .* more cells",
    ),
    "unquoted decimal commas": (
        lambda rows: csv(rows).replace(".", ","),
        "more cells than the 4 of its header",
    ),
    "a stray quote": (lambda rows: csv(rows) + '1,"2,3,ctrl\n', "stray quote"),
    "a repeated name": (
        lambda rows: csv(rows.rename(columns={"p44/42": "beta"})).replace("p44/42", "ctrl"),
        "Columns 2 and 3 .* both called 'beta'",
    ),
    "an unnamed measurement": (lambda rows: csv(rows.assign(**{" ": rows.beta / 7})), "Column 5 .* no name"),
    "a text column": (lambda rows: csv(rows.assign(well="A1")), "'well' holds 'A1'.*`ignore`"),
    "an empty label": (
        lambda rows: csv(with_cell(rows, 9, "target", "")),
        "empty in row 11.*`baseline`.*`skip`",
    ),
    "no header": (lambda rows: csv(rows, header=False), "no row of column names"),
    "no rows": (lambda rows: csv(rows[:0]), "no rows of numbers"),
    "nothing": (lambda rows: "", "no rows of numbers"),
    "UTF-16 without its mark": (lambda rows: csv(rows).encode("utf-16-le"), "not UTF-8 text.*`encoding`"),
    "a transposed table": (lambda rows: rows.T.to_csv(header=False), "transposed: 'target' is a row"),
    "a transposed table with a header": (lambda rows: rows.T.to_csv(), "transposed: 'target' is a row"),
    "one decimal comma": (
        lambda rows: csv(with_cell(rows, 4, "Gene A", "7,730"), sep="\t"),
        "'7,730' in row 6.*decimals or thousands",
    ),
    "one decimal point": (
        lambda rows: csv(rows, sep=";", decimal=",").replace("\n0,126;", "\n7.730;"),
        "'7.730' in row 2.*decimals or thousands",
    ),
}


@pytest.mark.parametrize("form", REFUSED)
def test_names_the_cause(form, rows, read):
    write, message = REFUSED[form]
    with pytest.raises(ValueError, match=message):
        read(write(rows))


@pytest.mark.parametrize("place", [250, 299, 300, 301])
@pytest.mark.parametrize("line", ["1,5,2,3,ctrl", "1,5,2,5,3,5,ctrl"])
def test_a_long_row_is_noticed_past_the_sample(place, line, rows, read, monkeypatch):
    monkeypatch.setattr(table, "CELLS_PER_CHUNK", 5 * 100)
    lines = csv(pd.concat([rows] * 8)).splitlines()
    lines.insert(place, line)
    with pytest.raises(ValueError, match=r"more cells|stray quote"):
        read("\n".join(lines))


@pytest.mark.parametrize(("separator", "mark"), [(";", ","), (";", "."), ("\t", ","), ("\t", ".")])
def test_thousands_or_decimals_is_asked(separator, mark, read):
    text = f"x;y;target\n1{mark}234;5;ctrl\n7;2{mark}500;x\n".replace(";", separator)
    with pytest.raises(ValueError, match=r"decimals or thousands.*`decimal`"):
        read(text)
    assert read(text, decimal=mark).experiments[0].data["x"].tolist() == [1.234]
    assert read(text, decimal=".,".replace(mark, "")).experiments[0].data["x"].tolist() == [1234]


def test_three_decimals_throughout_are_decimals(read):
    assert read("x\ty\ttarget\n1.234\t5\tctrl\n7.730\t2\tx\n").experiments[1].data["x"].tolist() == [7.73]


def test_missing_values_cost_only_their_own_cell(rows, read):
    rows = rows.astype(object)
    rows.loc[:7, "beta"] = ["", "NA", ".", " n/a ", "#N/A", "#DIV/0!", "#WERT!", "#NAME?"]
    baseline = read(csv(rows)).experiments[0].data
    assert baseline.isna().sum().to_dict() == {"Gene A": 0, "beta": 8, "p44/42": 0}


def test_none_and_na_are_labels(rows, read, assert_holds):
    text = csv(rows.replace({"target": {"ctrl": "None", "beta": "NA"}}))
    assert_holds(read(text, baseline="None", conditions={"NA": "beta"}))


def test_na_is_a_missing_category(read):
    study = read(
        "x,y,site,plate,target\n1,2,None,NA,x\n2,1,NA,7,x\n3,3,a,7,x\n",
        baseline=None,
        controls="site",
        cluster="plate",
    )
    assert study.experiments[0].data[["site", "plate"]].fillna("?").to_numpy().tolist() == [
        ["none", "?"],
        ["?", "7"],
        ["a", "7"],
    ]
    assert "NA in 'site' was taken as missing" in " ".join(study.notes)


def test_numbers_as_names_and_labels(read):
    study = read("Title\n0,1,target\n0.5,1.5,ctrl\n2.5,3.5,0\n4.5,5.5,1.0\n")
    assert study.variables == ("0", "1")
    assert [(e.shifted, len(e.data)) for e in study.experiments] == [((), 1), (("0",), 1), (("1",), 1)]


def test_a_target_that_counts_upwards_is_kept(tmp_path):
    (path := tmp_path / "doses.csv").write_text("dose,y\n" + "".join(f"{i},{i % 3}.5\n" for i in range(20)))
    assert lcd.read_study(path, randomized="dose").variables == ("dose", "y")


def test_what_is_left_out_is_said(rows, read):
    notes = " ".join(read(csv(rows.assign(n=range(len(rows))), index=True) + "Checked by the lab\n").notes)
    assert "Column 1 of data.csv has no name" in notes
    assert "'n' numbers the rows" in notes
    assert "Row 62 of data.csv, 'Checked by the lab'" in notes


def test_options_for_what_cannot_be_told(rows, read, assert_holds):
    assert_holds(read(csv(rows).encode("utf-16-le"), encoding="utf-16-le"))
    assert_holds(read("a,b,c,d\n" + csv(rows), header_row=2))
    assert_holds(read(gzip.compress(csv(rows).encode()), "data.csv.gz"))


@given(st.floats(-1e12, 1e12), st.sampled_from([(",", "."), (".", ","), (" ", ","), ("'", "."), ("", ",")]))
def test_any_number_in_any_spelling(value, marks):
    text = f"{value:,.4f}".translate({44: marks[0], 46: marks[1]})
    assert as_number(text, marks[1]) == float(f"{value:.4f}")
