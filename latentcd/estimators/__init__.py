"""Identification and the three estimators: arrays in, arrays out."""
