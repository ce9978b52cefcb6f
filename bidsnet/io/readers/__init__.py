"""One reader for each tool whose output bidsnet takes as it is."""
