"""Finding, reading and writing files. Nothing here knows of an analysis."""
