"""Tests and scores on plain arrays."""
