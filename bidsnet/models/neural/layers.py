"""The layers of `gcn` and `mlp`, for a batch of networks: tensors are members × nodes × columns."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from bidsnet.numerics.linalg import MANY_ROWS
from bidsnet.util.compat import one_dnn_product


class _SymmetricProduct(torch.autograd.Function):
    """The product of a symmetric sparse matrix and some values.

    It spares the transposition that torch would do for each gradient.
    """

    @staticmethod
    def forward(context: Any, matrix: Tensor, values: Tensor) -> Tensor:
        context.matrix = matrix
        return matrix @ values

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[None, Tensor]:
        """Return the gradient of the values. The matrix has none."""
        return None, context.matrix @ gradient.contiguous()


class _OneDnnProduct(torch.autograd.Function):
    """A float32 product by oneDNN, for a batch of one member.

    torch's own product is MKL's, which runs at half speed on AMD's processors.
    """

    @staticmethod
    def forward(context: Any, values: Tensor, weights: Tensor) -> Tensor:
        context.save_for_backward(values, weights)
        return _multiply_by_one_dnn(values, weights)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, Tensor]:
        """Return the gradients of the values, if that is needed, and of the weights."""
        values, weights = context.saved_tensors
        values_gradient = None
        if context.needs_input_grad[0]:
            values_gradient = _multiply_by_one_dnn(gradient, weights.mT)
        return values_gradient, _multiply_by_one_dnn(values.mT, gradient)


def _multiply_by_one_dnn(first: Tensor, second: Tensor) -> Tensor:
    multiply = one_dnn_product()
    assert multiply
    return multiply(first[0], second[0])[None]


def _multiply(values: Tensor, weights: Tensor) -> Tensor:
    is_large = len(values) == 1 and min(weights.shape[1:]) >= 32 and weights.numel() >= 2**15
    if is_large and values.is_cpu and values.dtype == torch.float32 and one_dnn_product():
        return _OneDnnProduct.apply(values, weights)
    return values @ weights


@dataclass(frozen=True)
class Graphs:
    """The members' graphs: one block-diagonal sparse matrix, a dense stack, or none."""

    matrix: Tensor | None
    order: int

    @classmethod
    def of(cls, operators: Sequence[sparse.csr_array | None], order: int, like: Tensor) -> "Graphs":
        """Join the members' operators, of nodes × nodes each, in the form that multiplies faster.

        `like` has the members' padded shape, their precision and their device.
        """
        blocks = [operator.copy() for operator in operators if operator is not None]
        if not blocks:
            return cls(None, 1)
        size = like.shape[1]
        for block in blocks:
            block.resize(size, size)
        is_sparse = blocks[0].nnz < size**2 / 5
        prefers_dense = size <= MANY_ROWS and (like.is_cuda or like.dtype == torch.bfloat16)
        if not is_sparse or prefers_dense:
            dense = [torch.tensor(block.toarray()).to(like) for block in blocks]
            return cls(torch.stack(dense), order)
        joined = sparse.block_diag(blocks, "csr")
        starts = torch.tensor(joined.indptr, dtype=torch.int32)
        columns = torch.tensor(joined.indices, dtype=torch.int32)
        precision = torch.promote_types(like.dtype, torch.float32)
        with warnings.catch_warnings(action="ignore"):  # that sparse tensors are in beta
            values = torch.tensor(joined.data)
            matrix = torch.sparse_csr_tensor(starts, columns, values, joined.shape)
            return cls(matrix.to(like.device, precision), order)

    def spread(self, values: Tensor) -> Tensor:
        """Propagate values over the graphs.

        Past order 1, the result is the Chebyshev terms T_0 to T_order, side by side.
        """
        if self.order == 1:
            return self._propagate(values)
        terms = [values, self._propagate(values)]
        while len(terms) <= self.order:
            terms.append(2 * self._propagate(terms[-1]) - terms[-2])
        return torch.cat(terms, dim=-1)

    def convolve(self, values: Tensor, weights: Tensor, bias: Tensor) -> Tensor:
        """Apply one layer, without its activation: spread, multiply by weights, add the bias."""
        if self.order == 1 and weights.shape[-1] < weights.shape[-2]:  # on the narrower side
            return self.spread(_multiply(values, weights)) + bias
        return _multiply(self.spread(values), weights) + bias

    def _propagate(self, values: Tensor) -> Tensor:
        if self.matrix is None:
            return values
        if self.matrix.dim() == 3:
            return self.matrix @ values
        flat = _SymmetricProduct.apply(self.matrix, values.flatten(0, 1).to(self.matrix.dtype))
        return flat.reshape(values.shape).to(values.dtype)


def forward(
    parameters: Sequence[Tensor],
    spread_inputs: Tensor,
    graphs: Graphs,
    drop: Callable[[Tensor], Tensor] | None = None,
) -> tuple[Tensor, Tensor]:
    """Run a batch of networks on their inputs.

    Parameters
    ----------
    parameters : sequence of Tensor
        Each layer's weights and bias, then the skip path's weights if there is one.
    spread_inputs : Tensor of shape (n_members, n_nodes, n_columns)
        The features after `graphs.spread`. That first propagation never changes, so the caller does
        it once.
    graphs : Graphs
    drop : callable, optional
        Applies dropout to a hidden layer.

    Returns
    -------
    outputs : Tensor of shape (n_members, n_nodes, n_outputs)
    hidden : Tensor of shape (n_members, n_nodes, width)
        The last hidden layer.
    """
    parameters = [parameter.to(spread_inputs.dtype) for parameter in parameters]
    values = _multiply(spread_inputs, parameters[0]) + parameters[1]
    hidden = spread_inputs
    for weights, bias in zip(parameters[2::2], parameters[3::2], strict=False):
        hidden = values.relu()
        values = graphs.convolve(drop(hidden) if drop else hidden, weights, bias)
    if len(parameters) % 2:  # the last is the skip path's weights
        values = torch.baddbmm(values, spread_inputs, parameters[-1])
    return values, hidden


def apply_network(
    parameters: Sequence[np.ndarray],
    features: np.ndarray,
    operator: sparse.csr_array | None,
    order: int,
) -> tuple[np.ndarray, np.ndarray]:
    """Run `forward` for one network, on the CPU, in the precision of `features`.

    `features` is nodes × features, and `operator` nodes × nodes. The results are the outputs and
    the last hidden layer, with a row for each node.
    """
    with one_thread(), torch.no_grad():
        inputs = torch.tensor(features)[None]
        graphs = Graphs.of([operator], order, inputs)
        stacked = [torch.from_numpy(parameter)[None] for parameter in parameters]
        outputs, hidden = forward(stacked, graphs.spread(inputs), graphs)
    return outputs[0].numpy(), hidden[0].numpy()


@contextmanager
def one_thread() -> Iterator[None]:
    """Hold torch to one thread within the block, so that a seed always gives the same model."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)
