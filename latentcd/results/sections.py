"""The parts of which a summary and a report are made."""

from dataclasses import dataclass

import pandas as pd

# A column is left out of a section if every row has this.
USUAL = {"basis": "design", "alternative": ""}


@dataclass(frozen=True)
class Section:
    """A heading with sentences, and perhaps the first rows of a table."""

    title: str
    lines: tuple[str, ...] = ()
    table: pd.DataFrame | None = None

    @classmethod
    def of_findings(
        cls, title: str, shown: pd.DataFrame, total: int, which: str, attribute: str
    ) -> "Section":
        """The rows `shown` out of `total`. If they are not all, it says `which`, and where the rest are."""
        usual = [name for name, value in USUAL.items() if name in shown and shown[name].eq(value).all()]
        line = f"The {len(shown)} {which}; the table `{attribute}` has them all."
        lines = [line] * (len(shown) < total)
        if "alternative" in shown and "alternative" not in usual:
            lines.append(
                "An `alternative` is a flaw that would explain the pair as well as a hidden cause does."
            )
        return cls(f"{title}: {total:,}", tuple(lines), shown.drop(columns=usual))
