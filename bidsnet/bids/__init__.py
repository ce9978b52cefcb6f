"""Finding, reading and writing files: the only package that knows their names."""
