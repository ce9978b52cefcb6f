"""Finding a dataset's scans, and choosing among them."""
