"""The command line: flags become one settings object, and nothing is computed here."""
