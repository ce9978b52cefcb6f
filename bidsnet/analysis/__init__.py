"""The stages of a group run: validate, prepare, evaluate, summarise and write."""
