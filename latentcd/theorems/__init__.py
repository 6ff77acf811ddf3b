"""The thesis's claims as runnable checks on synthetic models."""

from .check import Check, Outcome
from .validation import Validation, checks, validate

__all__ = ["Check", "Outcome", "Validation", "checks", "validate"]
