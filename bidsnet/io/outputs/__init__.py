"""Writing into the output folder, without harm to anyone else's files."""
