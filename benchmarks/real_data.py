"""What comes out of the three real studies in examples/, as the tables of docs/real-data.md.

    python benchmarks/real_data.py FOLDER [--write]

The data files may be anywhere below FOLDER; each design file says where to get them. Sachs's consensus graph
is sachs/dags/consensus.npy in the repository that has its data.
"""

import argparse
import re
import sys
from dataclasses import replace
from pathlib import Path

import networkx as nx
import numpy as np

import latentcd as lcd

ROOT = Path(__file__).parents[1]
SPLITS = 10
# The columns of the data, in the order of the consensus matrix.
PROTEINS = ["praf", "pmek", "p44/42", "plcg", "PIP2", "PIP3", "PKC", "pakts473", "PKA", "pjnk", "P38"]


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
    study = lcd.read_study(ROOT / "examples/light_tunnel.toml", find(folder, "dataframe_cont_ext.csv"))
    result = lcd.discover(study)
    truth = {(colour, sensor) for colour in study.variables[:3] for sensor in study.variables[3:]}
    found, top, others = (
        pairs(result.edges),
        result.confounders.iloc[0],
        result.confounders["correlation"][1:],
    )
    rows = [
        ("Method", f"`{result.method}`"),
        ("Colour to sensor edges found", f"{len(found & truth)} of {len(truth)}"),
        ("Other edges", len(found - truth)),
        (
            "Strongest confounded pair",
            f"`{top['var1']}` and `{top['var2']}`, correlation {top['correlation']:.2f}",
        ),
        ("Other confounded pairs", f"{len(others)}, correlations up to {max(others.abs(), default=0):.2f}"),
        ("Fit of the model", fit_verdict(result)),
    ]
    return markdown(("", "Result"), rows)


def sachs(folder):
    consensus = nx.DiGraph(
        (PROTEINS[i], PROTEINS[j]) for i, j in np.argwhere(np.load(find(folder, "consensus.npy")))
    )
    rows = []

    def compare(title, result, found, truth, decided):
        right, reverse = found & truth, {(a, b) for a, b in found - truth if (b, a) in truth}
        chance = f"{len(found) * len(truth & decided) / max(len(decided), 1):.1f}"
        counts = (len(decided), len(truth & decided), len(found), len(right), chance, len(reverse))
        rows.append((title, *counts, fit_verdict(result)))

    for title, only_targets in (("all 11", False), ("the 6 targets", True)):
        files = find(folder, "8. pma.xls").parent
        result = lcd.discover(lcd.read_study(ROOT / "examples/sachs.toml", files, only_targets=only_targets))
        names = result.variables
        ordered = {(a, b) for a in names for b in names if a != b}
        # Among some of the proteins, a path through the others is a direct effect.
        outside = set(PROTEINS) - set(names)
        direct = {(a, b) for a, b in ordered if nx.has_path(consensus.subgraph({a, b} | outside), a, b)}
        undetermined = pairs(result.undetermined.query("kind == 'edge'")[["var1", "var2"]])
        compare(
            f"Direct effects, {title} (`{result.method}`)",
            result,
            pairs(result.edges),
            direct,
            ordered - undetermined,
        )
        if not only_targets:
            totals, paths = result.total_effects, set(nx.transitive_closure(consensus).edges)
            significant = pairs(totals[totals["q_value"] <= result.setup.alpha])
            compare(f"Total effects, {title}", result, significant, paths, pairs(totals))
    header = ("", "Pairs decided", "Consensus has", "Found", "Right", "Right by chance", "Reversed", "Fit")
    return markdown(header, rows)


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
    study = lcd.read_study(
        ROOT / "examples/rpe1.toml", find(folder, "df_obs.csv"), find(folder, "df_inter_obs.csv")
    )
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
    tables = [measure(options.folder) for measure in (light_tunnel, sachs, rpe1)]
    print(*tables, sep="\n\n")
    if options.write:
        page, fresh = ROOT / "docs/real-data.md", iter(tables)
        text = re.sub(r"(?m)(^\|.*\n)+", lambda _: next(fresh) + "\n", page.read_text(encoding="utf-8"))
        page.write_text(text, encoding="utf-8")


if __name__ == "__main__":
    main()
