"""Weights that another tool has measured, such as the streamline counts of tractography."""

from dataclasses import dataclass
from typing import Any, ClassVar, Literal

import numpy as np

from bidsnet import Builder, MatrixNetwork, Signals

_SCALES: dict[str, Any] = {"none": np.copy, "sqrt": np.sqrt, "log": np.log1p}


@dataclass
class Stored(Builder):
    """The matrix that `bidsnet import --values weights` stored, such as streamline counts.

    Parameters
    ----------
    scale : {"none", "sqrt", "log"}
        "sqrt" and "log" keep a few very strong connections from outweighing all the others. "log"
        is of 1 plus the weight, so it suits counts alone.
    """

    methods_text = "the matrix of stored weights (scale: {scale})"
    value_words: ClassVar = {
        "scale": {"none": "linear", "sqrt": "square root", "log": "logarithm of 1 plus the weight"}
    }
    is_quick = True
    needs = "weights"

    scale: Literal["none", "sqrt", "log"] = "none"

    def build(self, signals: Signals) -> MatrixNetwork:
        """Return the weights on the chosen scale."""
        return MatrixNetwork(signals.regions, signals.missing, _SCALES[self.scale](signals.weights))
