import pytest

from latentcd.theorems.check import verdict_of
from latentcd.theorems.validation import checks

# These slow checks repeat test_bounds.py and test_strategies.py, and run in `latentcd validate`.
REPEATED = {"combine-parametric", "combine-structural", "combine-online", "adaptive-optinter", "searches"}
REPEATED |= {"multiple-structural", "adaptive-worst-case", "mixed-single-value", "mixed-multiple"}
CHECKS = [c for c in checks() if ".independence_" in c.test.__module__ and c.name not in REPEATED]
FIGURES = {
    "single-structural": "2, 2, 3, 4 for N = 2 to 5",
    "inducing-paths": "128 are identified and 42 are not",
    "optinter": "353 of the 353",
    "mixed-single": "5/2, 33/10, 62/15",
    "mixed-single-corrected": "7/3, 3, 11/3",
}


@pytest.mark.parametrize("check", CHECKS, ids=lambda check: check.name)
def test_the_claim_has_its_expected_verdict(check):
    holds, evidence = check.test()
    assert verdict_of((holds, evidence)) == check.expected
    assert FIGURES.get(check.name, "") in evidence
