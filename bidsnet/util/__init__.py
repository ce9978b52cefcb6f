"""Plumbing that is not particular to fMRI: keys, storage, text and version shims."""
