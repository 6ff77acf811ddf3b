"""What comes out of four real studies, as the tables of docs/real-data.md.

    python benchmarks/real_data.py FOLDER [--write]

The data files may be anywhere below FOLDER; each design file, and docs/real-data.md, says where to get them.
"""

import argparse
import re
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

import latentcd as lcd

ROOT = Path(__file__).parents[1]
SPLITS = 10
# The published graph's names of the proteins, where the data's are not just these in capitals.
PROTEINS = {"raf": "praf", "mek": "pmek", "plc": "plcg", "erk": "p44/42", "akt": "pakts473", "jnk": "pjnk"}


def find(folder, name):
    return next(folder.rglob(name), None) or sys.exit(f"There is no {name} below {folder}.")


def pairs(table):
    return set(zip(table.iloc[:, 0], table.iloc[:, 1], strict=True))


def fit_verdict(result):
    if result.checks.empty:
        return "not tested"
    overall = result.checks.iloc[0]
    return f"{'rejected' if overall['failed'] else 'not rejected'} (p = {overall['p_value']:.2g})"


def markdown(header, rows):
    return "\n".join(f"| {' | '.join(map(str, row))} |" for row in (header, ["---"] * len(header), *rows))


def light_tunnel(folder):
    colours, moved, rows = ["red", "green", "blue"], ["ir_2", "vis_1", "vis_2", "vis_3"], []
    files = ROOT / "examples/light_tunnel.toml", find(folder, "dataframe_cont_ext.csv")
    for title, sensors in (("The four moved sensors", moved), ("All six", [*moved, "ir_1", "ir_3"])):
        result = lcd.discover(lcd.read_study(*files, variables=colours + sensors))
        truth = {(colour, sensor) for colour in colours for sensor in sensors}
        found, top = pairs(result.edges), result.confounders.iloc[0]
        others = ", ".join(f"`{a}` to `{b}`" for a, b in sorted(found - truth)) or "none"
        strongest = f"`{top['var1']}` and `{top['var2']}` ({top['correlation']:.2f})"
        rows.append(
            (title, f"{len(found & truth)} of {len(truth)}", others, len(result.confounders), strongest)
        )
    return markdown(("Sensors", "True edges found", "Other edges", "Confounded pairs", "The strongest"), rows)


def sachs(folder):
    arrows = re.findall(r"(\w+) --> (\w+)", find(folder, "sachs*ground.truth*.txt").read_text().lower())
    truth = {tuple(PROTEINS.get(name, name.upper()) for name in arrow) for arrow in arrows}
    result = lcd.discover(lcd.read_study(ROOT / "examples/sachs.toml", find(folder, "8. pma.xls").parent))
    reverse, links, edges = (
        {(b, a) for a, b in truth},
        pairs(result.links.query("linked >= 0.95")),
        pairs(result.edges),
    )
    rows = [
        ("Links of probability 0.95", len(links)),
        ("Of these, adjacent in the published graph", len(links & (truth | reverse))),
        (
            "Edges: as published, reversed, neither",
            f"{len(edges & truth)}, {len(edges & reverse)}, {len(edges - truth - reverse)}",
        ),
        ("Confounded pairs", len(result.confounders)),
        ("Batch offsets, in standard deviations", f"{result.estimate.posterior.flaws.batch:.2f}"),
        ("Fit of the model", fit_verdict(result)),
    ]
    return markdown(("", "Result"), rows)


def read_papalexi(folder):
    table = pd.read_csv(find(folder, "papalexi.csv.gz"))
    genes = table.columns[-9:]
    logs = np.log1p(table[genes].div(table["n_umis"], axis=0) * 1e4)
    return [lcd.Experiment(logs[table["target"] == "ctrl"])] + [
        lcd.Experiment(logs[table["target"] == gene], shifted=gene) for gene in genes
    ]


def read_rpe1(folder):
    return lcd.read_study(
        ROOT / "examples/rpe1.toml", find(folder, "df_obs.csv"), find(folder, "df_inter_obs.csv")
    )


def shuffled(experiments, rng):
    """Each gene shuffled on its own within each condition, which leaves no hidden cause."""
    tables = (
        pd.DataFrame(rng.permuted(each.data, axis=0), columns=each.data.columns) for each in experiments
    )
    return [
        lcd.Experiment(table, shifted=each.shifted) for table, each in zip(tables, experiments, strict=True)
    ]


def screens(folder):
    rows, rng = [], np.random.default_rng(0)
    for title, study in (("Papalexi", read_papalexi(folder)), ("RPE1", read_rpe1(folder).experiments)):
        result = lcd.discover(study)
        edges = ", ".join(f"{a} to {b}" for a, b in sorted(pairs(result.edges)))
        false = np.mean([len(lcd.discover(shuffled(study, rng)).confounders) for _ in range(SPLITS)])
        rows.append((title, edges, len(result.confounders), f"{false:.1f}"))
    return markdown(("Screen", "Edges", "Confounded pairs", "Confounded pairs when shuffled"), rows)


def halves(study, rng):
    parts = [[], []]
    for experiment in study.experiments:
        shuffled = experiment.data.sample(frac=1, random_state=rng)
        for k, part in enumerate(parts):
            part.append(lcd.Experiment(shuffled[k::2], shifted=experiment.shifted, name=experiment.name))
    return [replace(study, experiments=tuple(part)) for part in parts]


def signed(table):
    return set(zip(table.iloc[:, 0], table.iloc[:, 1], table.iloc[:, 2] > 0, strict=True))


def rpe1(folder):
    study = read_rpe1(folder)
    ordered, rows = len(study.variables) * (len(study.variables) - 1), []
    for method in ("auto", "iv"):
        whole, rng = lcd.discover(study, method=method), np.random.default_rng(0)
        fits = [[lcd.discover(half, method=method) for half in halves(study, rng)] for _ in range(SPLITS)]
        for table, possible in (("edges", ordered), ("confounders", ordered // 2)):
            found = [[signed(getattr(result, table)) for result in both] for both in fits]
            each = np.mean([len(half) for both in found for half in both])
            again = np.mean([len(one & other) for one, other in found]) / each
            title = f"{table.capitalize()}, `{whole.method}`{' (default)' * (method == 'auto')}"
            counts = (f"{len(getattr(whole, table))} of {possible}", f"{each:.1f}")
            rows.append((title, *counts, f"{again:.0%}", f"{each / possible / 2:.0%}", fit_verdict(whole)))
    return markdown(("", "All cells", "Each half", "Also in the other half", "By chance", "Fit"), rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--write", action="store_true", help="put the tables into docs/real-data.md")
    options = parser.parse_args()
    tables = [measure(options.folder) for measure in (light_tunnel, sachs, screens, rpe1)]
    print(*tables, sep="\n\n")
    if options.write:
        page, fresh = ROOT / "docs/real-data.md", iter(tables)
        text = re.sub(r"(?m)(^\|.*\n)+", lambda _: next(fresh) + "\n", page.read_text(encoding="utf-8"))
        page.write_text(text, encoding="utf-8")


if __name__ == "__main__":
    main()
