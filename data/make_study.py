"""Make greenhouse.csv, a simulated study of tomato plants. Every number in it is made up.

Each of seven variables is randomized in one batch of plants, and one more batch is only observed. Two causes
are never recorded: where a pot stands, which sets both how warm it is and how many aphids find it, and a
plant's vigour, which raises both its leaf area and its fruit.
"""

from pathlib import Path

import numpy as np
import pandas as pd

import latentcd as lcd

PLANTS_PER_BATCH = 250

model = lcd.LinearSEM(
    variables=["light", "water", "warmth", "aphids", "leaf_area", "sugar", "fruit"],
    edges={
        ("light", "warmth"): 0.6,
        ("light", "leaf_area"): 0.5,
        ("water", "leaf_area"): 0.7,
        ("aphids", "leaf_area"): -0.6,
        ("water", "sugar"): -0.5,
        ("warmth", "sugar"): 0.4,
        ("leaf_area", "fruit"): 0.8,
    },
    confounders={("warmth", "aphids"): 0.5, ("leaf_area", "fruit"): 0.4},
)

if __name__ == "__main__":
    design = [{}, *({"randomized": name} for name in model.variables)]
    batches = model.run(design, PLANTS_PER_BATCH, rng=np.random.default_rng(1))
    labels = ["none", *model.variables]
    rows = pd.concat([batch.data for batch in batches], keys=labels, names=["treated", None]).droplevel(1)
    rows.round(3).to_csv(Path(__file__).with_name("greenhouse.csv"), lineterminator="\n")
