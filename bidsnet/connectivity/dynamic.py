"""How much each correlation varies over a scan."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from pydantic import Field, PositiveInt

from bidsnet import Builder, MatrixNetwork, Signals
from bidsnet.errors import UnusableScanError


@dataclass
class Dynamic(Builder):
    """Each correlation's standard deviation over sliding windows; no window spans two runs.

    Parameters
    ----------
    window : int
        The volumes in a window.
    step : int
        The volumes from one window's start to the next.
    """

    methods_text = (
        "each correlation's standard deviation over windows of {window} volumes, {step} apart"
    )

    window: Annotated[int, Field(ge=3)] = 30
    step: PositiveInt = 5

    def build(self, signals: Signals) -> MatrixNetwork:
        """Return each correlation's standard deviation over the windows."""
        runs = [run for run in signals.runs if len(run) >= self.window]
        views = [sliding_window_view(run, self.window, axis=0)[:: self.step] for run in runs]
        count = sum(map(len, views))
        if count < 2:
            raise UnusableScanError(
                f"dynamic needs two windows of {self.window} volumes, {self.step} apart, and the "
                f"longest run has {max(map(len, signals.runs))}. Lower dynamic.window."
            )
        windows = np.concatenate(views)
        windows -= windows.mean(axis=2, keepdims=True)
        windows /= np.maximum(np.linalg.norm(windows, axis=2, keepdims=True), 1e-12)
        total, squares = np.zeros((2, len(signals.regions), len(signals.regions)))
        for window in windows:
            correlation = window @ window.T
            total += correlation
            squares += np.square(correlation, out=correlation)
        spread = np.sqrt(np.maximum(squares / count - (total / count) ** 2, 0))
        np.fill_diagonal(spread, np.where(signals.missing, np.nan, 0))
        return MatrixNetwork(signals.regions, signals.missing, spread)
