"""Format 1 rewritten as format 2. Its words and numbers are those of old files, and never change.

Format 1 tagged every object with a ``type``, and stored decisions as numbers.
"""

from typing import Any

from ...estimators.estimate import Check
from .codecs import ARRAY, coded

DECISIONS = {
    0: "ruled out by knowledge",
    1: "ruled out by order",
    2: "not detected",
    3: "found",
    4: "conflict",
    10: "never free",
    11: "not moved",
    12: "unmoved mediator",
    13: "moved together",
    14: "causes undetermined",
    15: "never free together",
    16: "weak instruments",
    17: "kind undetermined",
    18: "too few rows",
}
# Files without a check's `family` tell it by a phrase of its null.
FAMILIES = {
    "response": "responds to this experiment",
    "variance": "the same variance",
    "correlation": "the same correlation",
    "spread": "was randomized",
}


def with_family(**check: Any) -> Check:
    check.setdefault(
        "family", next((name for name, phrase in FAMILIES.items() if phrase in check["null"]), "")
    )
    return Check(**check)


def from_version_1(saved: Any) -> Any:
    if isinstance(saved, list):
        return [from_version_1(item) for item in saved]
    if not isinstance(saved, dict):
        return saved
    match saved["type"]:
        case "array":
            return saved
        case "float":
            return saved["value"]
        case "tuple" | "dict":
            return from_version_1(saved["items"])
    record = {key: from_version_1(item) for key, item in saved.items() if key != "type"}
    if saved["type"] == "Tests":
        record["decision"] = coded(DECISIONS).write(ARRAY.read(record.pop("status")))
    return record
