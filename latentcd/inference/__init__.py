"""Variances, tests, multiplicity and weak instruments."""
