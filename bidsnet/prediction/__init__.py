"""Applying a saved model to other people, and judging it there."""
