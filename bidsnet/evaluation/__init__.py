"""Splits, tuning and metrics: the only package that hands labels to a step."""
