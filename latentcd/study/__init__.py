"""Experiments, knowledge, input checks and the moments that the estimators work on."""
