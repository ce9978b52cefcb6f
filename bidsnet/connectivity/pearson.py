"""Pairwise Pearson correlation."""

from dataclasses import dataclass

from bidsnet import Builder, MatrixNetwork, Signals


@dataclass
class Pearson(Builder):
    """Pearson correlation of each pair of regions, without shrinkage."""

    methods_text = "the Pearson correlation of each pair of regions"
    is_quick = True
    needs = "correlation"
    label = "pearsoncorrelation"

    def build(self, signals: Signals) -> MatrixNetwork:
        """Return the correlation matrix."""
        return MatrixNetwork(signals.regions, signals.missing, signals.correlation)
