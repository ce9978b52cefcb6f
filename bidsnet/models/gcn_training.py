"""Training of the population GCN in torch.

    loss = Σ_labelled s_i·cross-entropy_i + laplacian·ŷᵀLŷ + l2·Σ‖W‖²

ŷ is the sigmoid output of all nodes, and s_i the class weight.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import pairwise
from typing import Protocol

import numpy as np
import torch
from scipy import sparse
from torch.nn import functional


class Options(Protocol):
    widths: tuple[int, ...]
    laplacian: float
    l2: float
    dropout: float
    learning_rate: float
    patience: int
    random_state: int


@dataclass(frozen=True)
class Problem:
    features: np.ndarray
    propagation: sparse.csr_array
    laplacian: np.ndarray
    labels: np.ndarray
    weights: np.ndarray


class Network(torch.nn.Module):
    """Layers of `propagation @ h @ W + b`, with ReLU between them and one output per node."""

    def __init__(self, problem: Problem, widths: Sequence[int], dropout: float) -> None:
        super().__init__()
        sizes = [problem.features.shape[1], *widths, 1]
        self.layers = torch.nn.ModuleList(torch.nn.Linear(*size) for size in pairwise(sizes))
        self.dropout = torch.nn.Dropout(dropout)
        self.propagation = _tensor(problem.propagation.toarray())
        # The first propagation does not depend on the weights.
        self.inputs = _tensor(problem.propagation @ problem.features)

    def forward(self) -> torch.Tensor:
        hidden = self.layers[0](self.inputs)
        for layer in self.layers[1:]:
            hidden = functional.linear(self.dropout(hidden.relu()), layer.weight)
            hidden = self.propagation @ hidden + layer.bias
        return hidden[:, 0]


def smoothness(logits: torch.Tensor, laplacian: torch.Tensor) -> torch.Tensor:
    """ŷᵀLŷ: how much the outputs of similar subjects differ."""
    outputs = logits.sigmoid()
    return outputs @ (laplacian @ outputs)


def train(
    problem: Problem,
    options: Options,
    labelled: np.ndarray,
    validation: np.ndarray | None,
    epochs: int,
) -> tuple[list[tuple[np.ndarray, np.ndarray]], int]:
    """Return each layer's last weights and bias, and the epoch of the lowest validation loss."""
    labels, weights = _tensor(problem.labels), _tensor(problem.weights)
    laplacian = _tensor(problem.laplacian)

    def cross_entropy(logits: torch.Tensor, nodes: np.ndarray) -> torch.Tensor:
        return functional.binary_cross_entropy_with_logits(
            logits[nodes], labels[nodes], weights[nodes], reduction="sum"
        )

    with _repeatable(options.random_state):
        network = Network(problem, options.widths, options.dropout)
        optimiser = torch.optim.Adam(network.parameters(), options.learning_rate, fused=True)
        best_loss, best_epoch = np.inf, epochs
        for epoch in range(1, epochs + 1):
            optimiser.zero_grad()
            logits = network.train()()
            size = sum(layer.weight.square().sum() for layer in network.layers)
            penalty = options.laplacian * smoothness(logits, laplacian) + options.l2 * size
            (cross_entropy(logits, labelled) + penalty).backward()
            optimiser.step()
            if validation is None:
                continue
            with torch.no_grad():
                loss = cross_entropy(network.eval()(), validation).item()
            if loss < best_loss:
                best_loss, best_epoch = loss, epoch
            elif epoch - best_epoch >= options.patience:
                break
    layers = [(la.weight.detach().numpy().T, la.bias.detach().numpy()) for la in network.layers]
    return layers, best_epoch


@contextmanager
def _repeatable(seed: int) -> Iterator[None]:
    """One thread and a private random state, so that a seed always gives the same model."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed)
            yield
    finally:
        torch.set_num_threads(threads)


def _tensor(array: np.ndarray) -> torch.Tensor:
    return torch.tensor(array, dtype=torch.float32)
