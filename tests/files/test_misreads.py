"""Files that can be read without complaint as something that they do not say."""

import datetime
import pickle

import cloudpickle
import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import latentcd as lcd
from latentcd.files import delimited


@pytest.fixture
def flat(tmp_path):
    """Read text, bytes or a path as a study in which x was randomized, and give its rows."""

    def flat(content, **settings):
        if isinstance(content, str | bytes):
            (tmp_path / "a.txt").write_bytes(content.encode() if isinstance(content, str) else content)
            content = tmp_path / "a.txt"
        return (
            lcd.read_study(
                content, **(settings if "instruments" in settings else {"randomized": "x", **settings})
            )
            .experiments[0]
            .data
        )

    return flat


@pytest.mark.parametrize("row_names", [False, True])
def test_empty_cells_between_single_spaces(row_names, flat):
    data = pd.DataFrame(np.random.default_rng(0).normal(size=(300, 3)), columns=["x", "y", "w"])
    data.iloc[3, 0] = data.iloc[250, 1] = data.iloc[260, 2] = np.nan
    np.testing.assert_allclose(flat(data.to_csv(sep=" ", index=row_names)), data)


def test_aligned_columns_need_a_word_for_an_empty_cell(flat):
    text = "  x     y    w\n 0.5   1.5  2.5\n10.5   {}   3.5 \n 1.5  -2.5   NA\n"
    np.testing.assert_array_equal(flat(text.format("NA"))["y"], [1.5, np.nan, -2.5])
    with pytest.raises(ValueError, match=r"Row 3 of a\.txt has fewer cells"):
        flat(text.format("  "))
    with pytest.raises(ValueError, match=r"Row 302 of a\.txt has fewer cells"):
        flat("x y w\n" + "0.5 1.5 2.5\n" * 300 + "0.5 2.5\n")


@pytest.mark.parametrize(("first", "later"), [("2.345", "512"), ("512", "2.345")])
def test_thousands_are_judged_from_all_rows(first, later, flat):
    text = "x\ty\n" + f"{first}\t7\n" * 500 + f"{later}\t8\n"
    with pytest.raises(ValueError, match=r"'2\.345'.*`decimal`"):
        flat(text)
    assert set(flat(text + "1.000.000\t9\n")["x"]) == {512, 2345, 1e6}
    assert set(flat(text + "0.25\t9\n")["x"]) == {512, 2.345, 0.25}


def test_a_point_in_a_label_does_not_make_thousands_of_decimal_commas(flat):
    text = "x;y;kit\n7,730;2,500;1.2\n8,125;3,250;1.2\n"
    with pytest.raises(ValueError, match=r"'7,730'.*`decimal`"):
        flat(text, ignore="kit")
    assert flat(text, ignore="kit", decimal=",")["x"].tolist() == [7.73, 8.125]


def test_a_column_of_grouped_whole_numbers(flat):
    assert flat('x,y\n"7,730",0.5\n512,1.5\n')["x"].tolist() == [7730, 512]


def test_a_stray_full_stop_makes_no_new_category(flat):
    rows = flat(
        "x,y,site,home\n1,2,north,A7\n2,5,North.,A7.\n4,1,south,12.0\n3,3,south,12\n",
        controls="site",
        cluster="home",
    )
    assert rows[["site", "home"]].nunique().tolist() == [2, 2]


def test_skip_unknown_does_not_skip_a_slip(rows, read):
    rows.loc[30, "target"] = "beta;"
    with pytest.raises(ValueError, match=r"'beta;' in row 32 .* nearly 'beta'"):
        read(rows.to_csv(index=False), skip_unknown=True)


@given(name=st.text("aÉöß°µ€§×…ÿ", min_size=1, max_size=6).map("v{}".format))  # noqa: RUF001
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "cp1252"])
def test_names_in_the_encodings_of_excel(encoding, name, tmp_path_factory):
    path = tmp_path_factory.mktemp("text") / "a.csv"
    path.write_text(f"x;{name}\n1,5;2\n2,5;4\n", encoding)
    assert lcd.read_study(path, randomized="x").variables == ("x", name)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "cp1252"])
def test_the_encoding_of_a_long_file(encoding, flat, monkeypatch):
    text = "x,y,site\n" + "0.5,1.5,ééééé\n" * 20
    for size in range(100, 108, 2):
        monkeypatch.setattr(delimited, "ENCODING_SAMPLE", size)
        assert set(flat(text.encode(encoding), controls="site")["site"]) == {"ééééé"}


def test_a_transposed_instrument_study(flat):
    with pytest.raises(ValueError, match="transposed: 'z' is a row"):
        flat("z,0,1,1,0\nx,0.5,1.5,2.5,0.1\ny,1.1,2.2,3.1,0.4\n", instruments={"z": "x"})


def test_stated_missing_values(flat):
    text = "x,y,site\n1.5,-9,a\n-9,2.5,-9\n3.5,n.d.,b\n"
    assert flat(text, controls="site", missing=[-9, "n.d."]).isna().sum().tolist() == [1, 2, 1]
    assert flat(text, controls="site", missing={"Y": [-9, "n.d."]}).isna().sum().tolist() == [0, 2, 0]


def survey(path, y, labels):
    pd.DataFrame({"x": np.sin(range(len(y))), "y": np.array(y, "int32")}).to_stata(
        path / "a.dta", write_index=False, value_labels={"y": labels}
    )
    return path / "a.dta"


AGREEMENT = dict(enumerate(["never", "rarely", "often", "always"], 1))


@pytest.mark.parametrize(
    ("y", "labels", "code"),
    [
        ([*range(30, 0, -1), -1], {-1: "No answer"}, -1),
        ([*range(40, 150, 3), 99], {99: "99. No answer"}, 99),
        ([1, 2, 2, 4, 9], AGREEMENT | {9: "No answer"}, 9),
        ([1, 3, 3, 4, -1], AGREEMENT | {-1: "No answer"}, -1),
        ([0, 1, 1, 0, -1], {-1: "No answer"}, -1),
    ],
)
def test_labelled_stata_codes_are_asked_about(y, labels, code, flat, tmp_path):
    path = survey(tmp_path, y, labels)
    with pytest.raises(ValueError, match=rf"'y' of a\.dta holds {code} \(.*No answer'\).*`missing`"):
        flat(path)
    for missing in (code, {"y": labels[code].upper()}):
        np.testing.assert_array_equal(flat(path, missing=missing)["y"], [*y[:-1], np.nan])
    assert flat(path, missing={"y": "NA"})["y"].tolist() == y


@pytest.mark.parametrize(
    ("y", "labels"),
    [
        ([1, 2, 4, 4], AGREEMENT | {9: "No answer"}),
        ([*range(10, -1, -1)], {0: "left", 10: "right"}),
        ([-2, -1, 0, 1], {-2: "worse", 0: "same", 2: "better"}),
        ([*range(20, 70, 2), 99], {99: "99 or more"}),
    ],
)
def test_labelled_points_of_a_scale_are_numbers(y, labels, flat, tmp_path):
    assert flat(survey(tmp_path, y, labels))["y"].tolist() == y


@pytest.mark.parametrize("role", ["cluster", "controls"])
def test_stata_codes_that_share_a_label_stay_apart(role, flat, tmp_path):
    path = survey(tmp_path, [1, 2, 3, 1], {1: "Newport", 2: "Bath", 3: "Newport"})
    assert pd.factorize(flat(path, **{role: "y"})["y"])[0].tolist() == [0, 1, 2, 0]


DAYS = pd.to_datetime(["2024-03-01", "2024-03-11", None, "2024-04-01"])
DATED = pd.DataFrame({"x": [0.5, 1.5, 2.5, 0.1], "y": [1.5, 0.2, 0.7, 2.2], "day": DAYS})


def test_stata_dates_are_its_numbers(flat, tmp_path):
    DATED.to_stata(tmp_path / "a.dta", write_index=False, convert_dates={"day": "td"})
    days = (DAYS - pd.Timestamp("1960-01-01")).days
    np.testing.assert_array_equal(flat(tmp_path / "a.dta", controls="day")["day"], days)


@pytest.mark.parametrize(("ending", "writer"), [("csv", "csv"), ("xlsx", "excel"), ("parquet", "parquet")])
def test_dates_are_dates_unless_named_categorical(ending, writer, flat, tmp_path):
    getattr(DATED, f"to_{writer}")(path := tmp_path / f"a.{ending}", index=False)
    np.testing.assert_array_equal(flat(path, controls="day")["day"], DAYS)
    assert flat(path, categorical="day")["day"].str[:10].tolist()[:2] == ["2024-03-01", "2024-03-11"]


@pytest.mark.parametrize("form", ["%d %b %Y", "%d%b%Y", "%B %d, %Y", "%Y/%m/%d"])
def test_dates_as_text(form, flat):
    np.testing.assert_array_equal(flat(DATED.to_csv(date_format=form), controls="day")["day"], DAYS)


@pytest.mark.parametrize("form", ["%d/%m/%Y", "%d.%m.%y", "%d-%b-%y"])
def test_dates_whose_order_is_in_doubt_are_asked_about(form, flat):
    with pytest.raises(ValueError, match=r"'01.(03|Mar).\d+' in row 2.*year first.*`categorical`"):
        flat(DATED.to_csv(date_format=form), controls="day")


def test_instruments_with_categories(flat):
    text = "x,y,judge,court\n0.5,1.5,7,Old\n1.5,0.5,12,new\n2.5,0.1,7,old\n"
    rows = flat(text, instruments={"judge": "x", "court": "x"}, categorical="judge", cluster="judge")
    assert rows[["judge", "court"]].to_numpy().tolist() == [["7", "old"], ["12", "new"], ["7", "old"]]


def test_long_identifiers_with_a_gap_in_parquet(flat, tmp_path):
    DATED[["x", "y"]].assign(home=pd.array([10**18 + 1, None, 10**18 + 2, 10**18 + 1])).to_parquet(
        tmp_path / "a.parquet"
    )
    assert pd.factorize(flat(tmp_path / "a.parquet", cluster="home")["home"])[0].tolist() == [0, -1, 1, 0]


def test_a_folder_of_parquet_parts_needs_no_ending(rows, read, assert_holds, flat, tmp_path):
    rows.assign(wave=rows.index // 30).to_parquet(tmp_path / "waves", partition_cols=["wave", "target"])
    assert_holds(read(tmp_path / "waves", ignore="wave"))
    (tmp_path / "parts").mkdir()
    for k in range(2):
        DATED[["x", "y"]][2 * k : 2 * k + 2].to_parquet(tmp_path / "parts" / f"part.{k}.parquet")
    np.testing.assert_array_equal(flat(tmp_path / "parts"), DATED[["x", "y"]])


def test_merged_cells_stand_for_all_their_rows(flat, tmp_path):
    book = openpyxl.Workbook()
    day = datetime.date(2024, 3, 1)
    for row in [
        ["Trial"],
        ["x", "y", "site", "day"],
        [5, 1.5, "a", day],
        [None, 0.2],
        [7, 0.9, "b"],
        [6, 2.4],
    ]:
        book.active.append(row)
    for cells in ("A1:D1", "A3:A4", "C3:C4", "C5:C6", "D3:D6"):
        book.active.merge_cells(cells)
    book.save(tmp_path / "a.xlsx")
    rows = flat(tmp_path / "a.xlsx", controls=["site", "day"])
    assert (rows["x"].tolist(), rows["site"].tolist()) == ([5, 5, 7, 6], list("aabb"))
    assert set(rows["day"]) == {pd.Timestamp(day)}


def test_text_in_chunks_is_parsed_once_and_can_go_to_a_worker(rows, read, monkeypatch):
    held = lcd.discover(read(rows.to_csv(index=False)), method="iv")
    passes, parse = [], pd.read_csv
    monkeypatch.setattr(pd, "read_csv", lambda *file, **how: passes.append(1) or parse(*file, **how))
    study = read(rows.to_csv(index=False), in_memory=False)
    pd.testing.assert_frame_equal(lcd.discover(study, method="iv").checks, held.checks)
    assert len(passes) == 1
    sent = pickle.loads(cloudpickle.dumps(study))
    pd.testing.assert_frame_equal(lcd.discover(sent, method="iv").tests, held.tests)


@pytest.mark.parametrize("first", ["a", "ab", "abc", "abcd"])
def test_a_long_header_in_quotes(first, flat):
    counts = pd.DataFrame(np.random.default_rng(0).poisson(3, (5, 300))).add_prefix("gene")
    counts = counts.rename(columns={"gene0": first, "gene1": "x"})
    np.testing.assert_array_equal(flat(counts.to_csv(index=False, quoting=2)), counts)
