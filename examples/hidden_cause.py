"""One hidden cause: independence tests go wrong, and `latentcd.discover` names the confounder.

Exercise improves sleep and mood, and sleep does nothing for mood. Stress, which nobody measured, harms both.
"""

import latentcd as lcd

truth = lcd.LinearSEM(
    edges={("exercise", "sleep"): 0.6, ("exercise", "mood"): 0.5},
    confounders={("sleep", "mood"): 0.5},
)

# Without confounders, N - 1 = 2 single experiments determine any graph on three variables.
study = truth.run([{"randomized": "exercise"}, {"randomized": "mood"}], 2000, rng=0)
trusting = lcd.independence.discover(study, check_confounders=False)
print("--- Two experiments, assuming no confounders ---")
print(trusting.edges.to_string(index=False), end="\n\n")
print(trusting.explain("sleep", "mood"))
print("Every test is right, no two of them conflict, and the edge sleep -> mood is false.\n")

# Allowing for confounders takes one experiment more.
study.append(truth.sample(2000, randomized="sleep", rng=1))
result = lcd.discover(study)
print("--- Three experiments, latentcd.discover ---")
print(result.edges[["cause", "effect", "estimate", "ci_low", "ci_high"]].round(2).to_string(index=False))
print(
    result.confounders[["var1", "var2", "correlation", "q_value"]].round(2).to_string(index=False), end="\n\n"
)

print("--- The same three experiments, by independence tests ---")
print(lcd.independence.discover(study).summary())
