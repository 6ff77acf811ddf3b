"""The default on real studies, against what is known of them."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import latentcd as lcd

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture
def papalexi(shared):
    table = pd.read_csv(shared / "papalexi/papalexi.csv.gz")
    genes = table.columns[-9:]
    logs = np.log1p(table[genes].div(table.n_umis, axis=0) * 1e4)
    return [lcd.Experiment(logs[table.target == "ctrl"])] + [
        lcd.Experiment(logs[table.target == gene], shifted=gene) for gene in genes
    ]


@pytest.fixture
def rpe1(shared):
    return lcd.read_study(
        EXAMPLES / "rpe1.toml", shared / "rpe1/df_obs.csv", shared / "rpe1/df_inter_obs.csv"
    ).experiments


@pytest.mark.parametrize("screen", ["papalexi", "rpe1"])
def test_shuffled_genes_share_no_hidden_cause(screen, request):
    study, rng, pairs = request.getfixturevalue(screen), np.random.default_rng(0), 0
    for _ in range(2):
        tables = (pd.DataFrame(rng.permuted(each.data, axis=0), columns=each.data.columns) for each in study)
        shuffled = [
            lcd.Experiment(table, shifted=each.shifted) for table, each in zip(tables, study, strict=True)
        ]
        pairs += len(lcd.discover(shuffled).confounders)
    assert pairs <= 2


def test_papalexi_edges_agree_with_the_knock_outs(papalexi):
    edges = lcd.discover(papalexi).edges
    assert ["STAT1", "UBE2L6"] in edges[["cause", "effect"]].values.tolist()
    moved = {each.shifted[0]: each.data.mean() - papalexi[0].data.mean() for each in papalexi[1:]}
    for row in edges.itertuples():
        assert moved[row.cause][row.effect] / moved[row.cause][row.cause] / row.estimate > 0.25


def test_the_light_tunnel_on_all_nine_columns(shared):
    nine = ["red", "green", "blue", "ir_1", "ir_2", "ir_3", "vis_1", "vis_2", "vis_3"]
    study = lcd.read_study(
        EXAMPLES / "light_tunnel.toml", shared / "chamber/dataframe_cont_ext.csv", variables=nine
    )
    edges = lcd.discover(study).edges
    from_colours = edges.cause.isin(["red", "green", "blue"])
    assert from_colours.sum() >= 16
    assert (~from_colours).sum() <= 3
    assert (edges[~from_colours].basis == "sparsity").all()


def test_sachs_links_are_mostly_in_the_published_graph(shared):
    names = {"raf": "praf", "mek": "pmek", "plc": "plcg", "erk": "p44/42", "akt": "pakts473", "jnk": "pjnk"}
    arrows = re.findall(
        r"(\w+) --> (\w+)", next((shared / "sachs/networks").glob("*.txt")).read_text().lower()
    )
    published = [{names.get(name, name.upper()) for name in arrow} for arrow in arrows]
    links = lcd.discover(lcd.read_study(EXAMPLES / "sachs.toml", shared / "sachs/xls")).links.query(
        "linked >= 0.95"
    )
    right = sum({a, b} in published for a, b in zip(links.var1, links.var2, strict=True))
    assert right >= max(7, 0.7 * len(links))
