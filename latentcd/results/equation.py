"""`Result.equation`: one equation's regressions side by side, as a paper prints them."""

import re
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ..assessment.regressions import INTERCEPT, Regression, regressions
from ..study.names import Name, listed
from .textbook import Textbook

if TYPE_CHECKING:
    from .result import Result

LATEX = {"\\": r"\textbackslash{}", "^": r"\textasciicircum{}", "~": r"\textasciitilde{}"}
LATEX |= {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "*": "{*}"}
# The diagnostics under the coefficients, and what is shown of each.
FOOT = dict.fromkeys(["first-stage F", "Sanderson-Windmeijer F"], "statistic")
FOOT |= dict.fromkeys(["Sargan", "Hansen J", "Durbin-Wu-Hausman F"], "p_value")


class EquationTable(pd.DataFrame):
    """Numbers by term and statistic, with a column for each regression.

    It prints as `formatted` does, and so does `to_latex`. Whatever is derived from it is a plain DataFrame.
    """

    def formatted(self, digits: int = 3) -> pd.DataFrame:
        """The table as text, with standard errors in brackets and at least `digits` decimals."""
        labels, rows = [], []
        for (term, statistic), values in zip(self.index, self.to_numpy(), strict=True):
            labels.append({"std_error": "", "p_value": f"{term}, p-value"}.get(statistic, str(term)))
            rows.append([_cell(value, statistic, digits) for value in values])
        return pd.DataFrame(rows, labels, list(self.columns))

    def to_latex(self, buf: Any = None, *, digits: int = 3, **options: Any) -> str | None:
        """`formatted` as a booktabs table, with the names escaped. `options` are those of pandas."""
        table = self.formatted(digits).rename(index=_escaped, columns=_escaped)
        table = table.map(lambda cell: cell.replace("-", "$-$", cell.startswith("-")))
        defaults = {"column_format": "l" + "c" * table.shape[1]}
        return table.to_latex(buf, **defaults | options | {"escape": False})

    def __repr__(self) -> str:
        return "\n".join([self.formatted().to_string(), *self.attrs.get("notes", ())])

    def _repr_html_(self) -> str:
        return f'<div class="tex2jax_ignore mathjax_ignore">{self.formatted().to_html()}</div>'


def _cell(value: float, statistic: str, digits: int) -> str:
    """A number with `digits` decimals, or with more where those would leave it fewer than two figures."""
    if np.isnan(value):
        return ""
    if statistic == "count":
        return f"{value:,.0f}"
    if statistic in ("statistic", "p_value"):
        return f"{value:.{digits if statistic == 'p_value' else 2}f}"
    decimals = max(digits, 1 - int(np.floor(np.log10(abs(value))))) if value else digits
    text = f"{value:.{decimals}f}" if decimals <= digits + 4 else f"{value:.1e}"
    return f"({text})" if statistic == "std_error" else text


def _escaped(text: str) -> str:
    return re.sub(r"[&%$#_{}\\^~<>|[*]", lambda sign: LATEX.get(sign[0], "\\" + sign[0]), text)


def equation_table(result: "Result", effect: Name) -> EquationTable:
    """See `Result.equation`."""
    j, book, labels = result.position(effect), Textbook.of(result, "equation"), result.setup.labels
    if j not in book.fits or not len((fit := book.fits[j]).equation.causes) or fit.equation.lost.any():
        raise ValueError(
            f"The instruments identify no equation for {effect!r}. The table `undetermined` says why."
        )
    first, others = regressions(fit, book.exogenous, book.identification.usable[j])
    stages = {
        labels.variables[each.outcome]: f"first stage: {labels.variables[each.outcome]}" for each in first
    }
    titles, fitted = [*stages.values(), "reduced form", "OLS", "IV"], [*first, *others]
    columns = {title: _coefficients(book, each) for title, each in zip(titles, fitted, strict=True)}
    # The causes, then the excluded instruments, then all that the four regressions share.
    causes = list(columns["IV"])[: 2 * len(fit.equation.causes)]
    order = list(dict.fromkeys([*causes, *columns["reduced form"]]))

    stage = fit.equation.stage
    for column in columns.values():
        column["observations", "count"] = stage.n
    order.append(("observations", "count"))
    figures = [
        row for row in result.diagnostics.itertuples() if row.effect == effect and np.isfinite(row.statistic)
    ]
    for test, statistic in FOOT.items():
        for row in figures:
            title = "IV" if row.cause is None else stages.get(row.cause)
            if (
                row.test == test
                and title
                and (test != "Sanderson-Windmeijer F" or len(fit.equation.causes) > 1)
            ):
                columns[title][test, statistic] = getattr(row, statistic)
                order.append((test, statistic))
    order = list(dict.fromkeys(order))
    table = EquationTable(
        [[column.get(key, np.nan) for column in columns.values()] for key in order],
        pd.MultiIndex.from_tuples(order, names=["term", "statistic"]),
        titles,
    )
    estimator = fit.equation.estimator.upper()
    notes = [f"The outcome is {effect!r}, and IV is {estimator}. Errors: {result.setup.describe_errors()}."]
    table.attrs["notes"] = notes + [f"Fixed effects: {listed(labels.factors)}."] * bool(labels.factors)
    return table


def _coefficients(book: Textbook, regression: Regression) -> dict[tuple[Name, str], float]:
    """Estimates and standard errors in the data's units, but for those of fixed effects."""
    study, reading, regressors = book.exogenous.study, book.reading, regression.regressors
    encoder, scale = reading.encoders[study.numbers[0]], study.scale[regression.outcome]
    units = np.array([book.unit(each) for each in regressors])
    weights, offsets = np.diag(scale / units), np.zeros(len(units))
    hidden = {
        (-1, at) for at, term in enumerate(encoder.controls, study.n_variables) if term.level is not None
    }
    if len(study.blocks) == 1 and study.design.has_means[0] and not encoder.columns.factors:
        means, at = reading.means[study.numbers[0]], regressors.index(INTERCEPT)
        # The fit goes through the means, so its value at zero follows from the slopes.
        weights[at] = np.where(
            np.arange(len(units)) == at, scale, -scale * means[[r.column for r in regressors]] / units
        )
        offsets[at] = means[regression.outcome]
    else:
        hidden.add(INTERCEPT)
    known = ~np.isnan(regression.coefficients)
    estimates = weights[:, known] @ regression.coefficients[known] + offsets
    errors = np.sqrt(regression.sandwich.errors(weights @ regression.influence).variance)
    return {
        (book.name(regressor), statistic): value if is_known else np.nan
        for regressor, is_known, *values in zip(regressors, known, estimates, errors, strict=True)
        for statistic, value in zip(("estimate", "std_error"), values, strict=True)
        if regressor not in hidden
    }
