"""The options of a run, from flags, a TOML file or Python."""
