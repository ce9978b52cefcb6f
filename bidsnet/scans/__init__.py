"""The participant level's work on each scan, which is done once and then reused."""
