"""The seven-variable example of the thesis's section 5.3, test by test, on exact covariances.

Each variable is randomized in one experiment. The model has 8 edges, and every pair shares a hidden cause.
A pair's covariance is pooled over the five experiments that leave it free, and some of them break its paths.
"""

import latentcd as lcd
from latentcd.simulation import thesis_model

model = thesis_model()
study = [model.exact(randomized=name) for name in model.variables]
result = lcd.discover(study, method="paths")
tests = dict(list(result.tests.groupby("stage")))

print("1. The partial order: does moving one variable move another?")
for test in tests["order"].itertuples():
    verdict = f"so {test.var1} is above {test.var2}" if test.decision == "found" else "no effect"
    print(f"   slope of {test.var2} on {test.var1} = {round(test.observed, 9) + 0:8.5f}: {verdict}")

print("\n2. The partial order graph keeps the relations with no variable in between:")
print("  ", ", ".join(f"{cause} -> {effect}" for cause, effect in result.pog.edges))
print("   Tiers:", " > ".join(" ".join(tier) for tier in result.tiers))

for stage, title, arrow, found in (
    ("edge", "3. Edges, nearer pairs first: the slope less what the known paths explain", "->", "an edge"),
    (
        "confounder",
        "4. Confounders, tier by tier: the covariance less what the paths under it explain",
        "<->",
        "a hidden cause",
    ),
):
    print(f"\n{title}")
    for test in tests[stage].itertuples():
        observed, explained, left = (
            round(value, 9) + 0 for value in (test.observed, test.explained, test.difference)
        )
        verdict = found if test.decision == "found" else "nothing is left"
        print(
            f"   {test.var1} {arrow} {test.var2}: {observed:8.5f} - {explained:8.5f} = {left:8.5f}: {verdict}"
        )
        if stage == "confounder":
            for path in result.paths(test.var1, test.var2, most=50).query("not own").itertuples():
                print(f"{path.contribution:34.5f}  {path.path}")

print("\n5. One pair in words\n")
print(result.explain("x1", "x6"))
print("\nAgainst the true model:", model.score(result), sep="\n")
