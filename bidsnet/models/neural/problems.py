"""What is asked of the trainer that `gcn` and `mlp` share, and what comes back. No torch here."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy import sparse

Device = Literal["auto", "cpu", "cuda"]
Precision = Literal["float32", "bfloat16"]


@dataclass(frozen=True)
class Schedule:
    """The settings that networks have to share to be trained as one batch.

    Attributes
    ----------
    widths : tuple of int
        The size of each hidden layer.
    order : int
        1 for one propagation in each layer; above that, the order of the Chebyshev filter.
    skip : bool
        Whether a linear path leads straight from the inputs to the outputs.
    decay : float
        What the learning rate is multiplied by, every `training.DECAY_EPOCHS` epochs.
    patience : int
        Training stops after this many epochs without a lower validation loss.
    """

    widths: tuple[int, ...]
    order: int
    skip: bool
    is_regression: bool
    dropout: float
    learning_rate: float
    decay: float
    patience: int
    precision: Precision
    device: Device


@dataclass(frozen=True, eq=False)
class Problem:
    """One network to train."""

    schedule: Schedule
    features: np.ndarray
    """Nodes × features."""
    l2: float
    targets: np.ndarray
    """Nodes × outputs."""
    weights: np.ndarray
    """Nodes × 2: each node's weight in the training loss, and in the validation loss."""
    epochs: int
    seed: int
    operator: sparse.csr_array | None = None
    """What spreads a layer over the graph; None without one."""
    laplacian: np.ndarray | sparse.csr_array | None = None
    smoothing: float = 0.0
    """The weight of the Laplacian's term in the loss."""


@dataclass(frozen=True, eq=False)
class Trained:
    """A network at its best epoch or, without validation nodes, at its last."""

    parameters: list[np.ndarray]
    """Each layer's weights and bias, then the skip path's weights."""
    outputs: np.ndarray
    """Nodes × outputs."""
    epoch: int
    history: np.ndarray
    """Epochs × (training, validation) × (mean loss, accuracy)."""
