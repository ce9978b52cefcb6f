"""Loose files of series or matrices, and the dataset that `bidsnet import` makes of them."""
