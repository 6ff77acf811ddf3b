"""What a saved result holds. The keys and words here are the file's, and are listed in docs/output.md.

They stay as they are when the code changes: a renamed attribute is given as ``key=("attribute", codec)``. A
new field with a default takes one more line. Any other change takes a new version and a migration.
"""

from typing import NamedTuple

from ...assessment.diagnostics import Diagnostic
from ...estimators.estimate import (
    Alternative,
    Estimate,
    Flaws,
    PathSums,
    Posterior,
    Status,
    Target,
    Tests,
)
from ...estimators.reference import Baseline, Reference
from ...estimators.screen.findings import Readouts, Responses
from ...study.design import Design
from ...study.knowledge import Knowledge
from ...study.labels import Labels, Outlier, Sample
from ..details import StoredDetails
from ..readouts import ReadoutDetails
from ..setup import Setup
from .codecs import ARRAY, FLAG, INTEGER, NAME, NUMBER, TEXT, Record, coded, many, mapping, optional, pair
from .migration import with_family


class Saved(NamedTuple):
    setup: Setup
    estimate: Estimate
    details: StoredDetails


DECISIONS = {
    Status.EXCLUDED: "ruled out by knowledge",
    Status.AGAINST_ORDER: "ruled out by order",
    Status.NOT_DETECTED: "not detected",
    Status.FOUND: "found",
    Status.CONFLICT: "conflict",
    Status.NEVER_FREE: "never free",
    Status.NOT_MOVED: "not moved",
    Status.MEDIATOR: "unmoved mediator",
    Status.ENTANGLED: "moved together",
    Status.UNKNOWN_CAUSES: "causes undetermined",
    Status.NEVER_TOGETHER: "never free together",
    Status.WEAK: "weak instruments",
    Status.AMBIGUOUS: "kind undetermined",
    Status.TOO_FEW: "too few rows",
    Status.LOOP: "through a loop",
}

SAMPLE = Record(
    Sample,
    name=TEXT,
    action=TEXT,
    instruments=many(NAME),
    used=INTEGER,
    left_out=INTEGER,
    missing=INTEGER,
    absent=many(NAME),
)
OUTLIER = Record(
    Outlier,
    experiment=INTEGER,
    row=NAME,
    column=NAME,
    value=NUMBER,
)
LABELS = Record(
    Labels,
    variables=many(NAME),
    controls=many(NAME),
    cluster=NAME,
    weights=NAME,
    experiments=many(SAMPLE),
    outliers=many(OUTLIER),
    time=NAME,
    lags=optional(INTEGER),
    factors=many(NAME),
    singletons=INTEGER,
    two_way=many(INTEGER),
    indicators=many(NAME),
)
DESIGN = Record(
    Design,
    randomized=ARRAY,
    clamped=ARRAY,
    shifted=ARRAY,
    instruments=many(ARRAY),
    has_means=ARRAY,
    unknown=ARRAY,
)
KNOWLEDGE = Record(
    Knowledge,
    tiers=many(many(NAME)),
    forbidden=many(pair(NAME, NAME)),
    required=many(pair(NAME, NAME)),
    unconfounded=many(pair(NAME, NAME)),
    acyclic=optional(FLAG),
    reliability=many(pair(NAME, NUMBER)),
)
SETUP = Record(
    Setup,
    labels=LABELS,
    design=DESIGN,
    knowledge=KNOWLEDGE,
    method=TEXT,
    alpha=NUMBER,
    cov_type=TEXT,
    n_clusters=INTEGER,
    scale=ARRAY,
    notes=many(TEXT),
    readouts=many(NAME),
    readouts_by_default=FLAG,
    perturbations=many(TEXT),
)
TESTS = Record(
    Tests,
    decision=("status", coded(DECISIONS)),
    estimate=ARRAY,
    std_error=ARRAY,
    statistic=ARRAY,
    df=ARRAY,
    p_value=ARRAY,
    q_value=ARRAY,
    blame=ARRAY,
    sets=mapping(pair(INTEGER, INTEGER), many(pair(NUMBER, NUMBER))),
    ci_low=ARRAY,
    ci_high=ARRAY,
    first_stage_f=ARRAY,
    restrictions=ARRAY,
)
TARGET = Record(
    Target,
    experiment=INTEGER,
    variable=INTEGER,
    named=FLAG,
    estimate=NUMBER,
    std_error=NUMBER,
    q_value=NUMBER,
    found=FLAG,
    masked=FLAG,
)
FLAWS = Record(
    Flaws,
    batch=NUMBER,
    response=ARRAY,
    slopes=NUMBER,
    covariances=NUMBER,
    scales=ARRAY,
    noise=ARRAY,
    reliability=ARRAY,
)
ALTERNATIVE = Record(
    Alternative,
    first=INTEGER,
    second=INTEGER,
    variable=INTEGER,
    experiment=INTEGER,
)
POSTERIOR = Record(
    Posterior,
    linked=ARRAY,
    edges_by_design=ARRAY,
    pairs_by_design=ARRAY,
    targets=many(TARGET, list),
    flaws=FLAWS,
    alternatives=many(ALTERNATIVE, list),
    loadings=ARRAY,
    loading_errors=ARRAY,
)
PATH_SUMS = Record(
    PathSums,
    explained_slopes=ARRAY,
    covariances=ARRAY,
    explained_covariances=ARRAY,
    sequence=ARRAY,
    weights=ARRAY,
    passive=ARRAY,
    cut=ARRAY,
    variances=ARRAY,
    confounders=ARRAY,
)
ESTIMATE = Record(
    Estimate,
    edges=TESTS,
    confounders=TESTS,
    variances=ARRAY,
    order=optional(TESTS),
    observed=optional(ARRAY),
    sequence=optional(ARRAY),
    evidence=mapping(TEXT, pair(ARRAY, ARRAY)),
    notes=many(TEXT, list),
    assumed=optional(ARRAY),
    posterior=optional(POSTERIOR),
    screened=FLAG,
    estimator=TEXT,
    estimators=mapping(INTEGER, TEXT),
    path_sums=optional(PATH_SUMS),
)
DIAGNOSTIC = Record(
    Diagnostic,
    effect=INTEGER,
    cause=INTEGER,
    test=TEXT,
    statistic=NUMBER,
    std_error=NUMBER,
    df=NUMBER,
    df_resid=NUMBER,
    p_value=NUMBER,
    note=TEXT,
)
CHECK = Record(
    with_family,
    test=TEXT,
    experiment=INTEGER,
    variable=INTEGER,
    other=INTEGER,
    statistic=NUMBER,
    df=NUMBER,
    p_value=NUMBER,
    failed=FLAG,
    null=TEXT,
    reason=TEXT,
    family=TEXT,
)
BASELINE = Record(
    Baseline,
    targets=ARRAY,
    experiments=ARRAY,
    mean=ARRAY,
    covariance=ARRAY,
    mean_covariance=ARRAY,
    df=NUMBER,
    anchors=ARRAY,
    slopes=optional(ARRAY),
    slope_covariances=optional(ARRAY),
)
REFERENCE = Record(
    Reference,
    origin=ARRAY,
    baselines=many(BASELINE, list),
    noise=optional(ARRAY),
)
RESPONSES = Record(
    Responses,
    experiment=ARRAY,
    variable=ARRAY,
    estimate=ARRAY,
    std_error=ARRAY,
    q_value=ARRAY,
)
READOUT_FINDINGS = Record(
    Readouts,
    edges=TESTS,
    confounders=TESTS,
    totals=TESTS,
    edge_probability=ARRAY,
    pair_probability=ARRAY,
    linked=ARRAY,
    edges_by_design=ARRAY,
    pairs_by_design=ARRAY,
    variances=ARRAY,
    mean=ARRAY,
    mean_variance=ARRAY,
    covariance=ARRAY,
    reliability=ARRAY,
    targets=many(TARGET, list),
)
READOUTS = Record(
    ReadoutDetails,
    findings=READOUT_FINDINGS,
    origin=ARRAY,
    scale=ARRAY,
)
DETAILS = Record(
    StoredDetails,
    totals=TESTS,
    covariances=ARRAY,
    diagnostics=optional(many(DIAGNOSTIC, list)),
    checks=many(CHECK, list),
    reference=REFERENCE,
    responses=optional(RESPONSES),
    readouts=optional(READOUTS),
    all_pairs=FLAG,
)
RESULT = Record(
    Saved,
    setup=SETUP,
    estimate=ESTIMATE,
    details=DETAILS,
)
