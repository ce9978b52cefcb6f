"""Figures, drawn from result tables. They compute no result."""
