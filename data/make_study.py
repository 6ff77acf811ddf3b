"""Make greenhouse.csv, a simulated study of tomato plants. Every number in it is made up.

Each of seven variables is randomized in one batch of plants, and one more batch is only observed. Two causes
are never recorded: the soil in a pot, which both holds water and feeds the leaves, and a plant's variety,
which makes it both sweeter and more attractive to aphids.
"""

from pathlib import Path

import numpy as np
import pandas as pd

import latentcd as lcd

PLANTS_PER_BATCH = 250

model = lcd.LinearSEM(
    variables=["light", "water", "warmth", "leaf_area", "aphids", "sugar", "fruit"],
    edges={
        ("light", "warmth"): 0.6,
        ("light", "leaf_area"): 0.5,
        ("water", "leaf_area"): 0.7,
        ("warmth", "aphids"): 0.6,
        ("leaf_area", "sugar"): 0.8,
        ("aphids", "fruit"): -0.5,
        ("sugar", "fruit"): 0.7,
    },
    confounders={("aphids", "sugar"): 0.5, ("water", "leaf_area"): 0.4},
)

if __name__ == "__main__":
    design = [{}, *({"randomized": name} for name in model.variables)]
    batches = model.run(design, PLANTS_PER_BATCH, rng=np.random.default_rng(1))
    labels = ["none", *model.variables]
    rows = pd.concat([batch.data for batch in batches], keys=labels, names=["treated", None]).droplevel(1)
    rows.round(3).to_csv(Path(__file__).with_name("greenhouse.csv"), lineterminator="\n")
