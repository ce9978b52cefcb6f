"""The one trainer of `gcn` and `mlp`: full-batch Adam on several networks at once.

    loss = Σ_labelled s_i·error_i + smoothing·tr(ŶᵀLŶ) + l2·Σ‖W‖²

The error is the cross-entropy, or half the squared error. Ŷ is the probability, or the
prediction, of every node, and s_i the class weight. Members of a batch share no parameter, and
are padded with nodes and columns that weigh nothing, so each trains as it would alone.
"""

from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import torch
from scipy import sparse
from torch import Tensor
from torch.nn import functional

from bidsnet.errors import UsageError
from bidsnet.models.neural.layers import Graphs, forward, one_thread
from bidsnet.models.neural.problems import Device, Problem, Trained

DECAY_EPOCHS = 1000
# Values in a batch's widest layer. A CPU gains from a batch only while that stays in its cache.
_BATCH_VALUES = {"cpu": 2**18, "cuda": 2**26}
# Positions in `Problem.weights` and `Trained.history`.
_TRAINING, _VALIDATION = 0, 1
_LOSS = 0


def resolve_device(device: Device) -> str:
    """Turn the value of `--device` into "cpu" or "cuda". Refuse "cuda" without a GPU."""
    if device == "cuda" and not torch.cuda.is_available():
        raise UsageError(
            f"--device cuda: torch {torch.__version__} finds no GPU here. Use --device cpu, or "
            "install torch with CUDA."
        )
    return "cuda" if device != "cpu" and torch.cuda.is_available() else "cpu"


def train(problems: Sequence[Problem]) -> list[Trained]:
    """Train a network for each problem, and return them in order. Those alike share batches."""
    alike = defaultdict(list)
    for problem in problems:
        # Chebyshev terms lie side by side, so padded columns would shift them.
        columns = problem.features.shape[1] if problem.schedule.order > 1 else 0
        alike[problem.schedule, problem.operator is None, columns].append(problem)
    trained: dict[Problem, Trained] = {}
    with one_thread():
        for (schedule, *_), members in alike.items():
            device = resolve_device(schedule.device)
            values = len(members[0].features) * max(schedule.widths)
            size = max(1, _BATCH_VALUES[device] // values)
            for start in range(0, len(members), size):
                batch = members[start : start + size]
                trained.update(zip(batch, Batch(batch, device).train(), strict=True))
    return [trained[problem] for problem in problems]


def smoothness(outputs: Tensor, laplacian: Tensor | Graphs) -> Tensor:
    """Compute tr(ŶᵀLŶ) of each member: how much the outputs of similar subjects differ.

    `outputs` is members × nodes × outputs. A dense `laplacian` is nodes × nodes, or one such matrix
    for each member.
    """
    if isinstance(laplacian, Graphs):
        return (laplacian.spread(outputs) * outputs).sum(dim=(-1, -2))
    return (outputs.mT @ laplacian * outputs.mT).sum(dim=(-1, -2))


class Batch:
    """Networks with one schedule, which are padded to one size and trained together."""

    def __init__(self, problems: Sequence[Problem], device: str) -> None:
        self.problems = problems
        self.device = device
        self.schedule = schedule = problems[0].schedule
        features = self._stack([problem.features for problem in problems])
        operators = [problem.operator for problem in problems]
        self.graphs = Graphs.of(operators, schedule.order, features)
        self.inputs = self.graphs.spread(features).to(getattr(torch, schedule.precision))
        if self.inputs.dtype != features.dtype:
            self.graphs = Graphs.of(operators, schedule.order, self.inputs)
        self.targets = self._stack([problem.targets for problem in problems])
        self.weights = self._stack([problem.weights for problem in problems]).mT.contiguous()
        self.smoothing = self._stack_setting("smoothing").flatten()
        self.laplacian = self._join_laplacians()

        self.generators = [np.random.default_rng(problem.seed) for problem in problems]
        starts = [self._initialise(*pair) for pair in zip(problems, self.generators, strict=True)]
        self.shapes = [[array.shape for array in arrays] for arrays in starts]
        stacks = [self._stack(arrays) for arrays in zip(*starts, strict=True)]
        self.parameters = [stack.requires_grad_() for stack in stacks]
        self.l2 = self._stack_setting("l2")
        self.optimiser = torch.optim.Adam(self.parameters, schedule.learning_rate, fused=True)

    def train(self) -> list[Trained]:
        """Train until every member has run out of epochs or of patience."""
        limits = np.array([problem.epochs for problem in self.problems])
        validates = np.array([problem.weights[:, _VALIDATION].any() for problem in self.problems])
        lowest_error = np.full(len(limits), np.inf)
        best_epoch = np.zeros(len(limits), int)
        last_epoch = limits.copy()
        kept: list[Tensor] = []
        history = []
        for epoch in range(limits.max() + 1):
            loss, outputs, scores = self.evaluate()
            history.append(scores.cpu().numpy())
            error = history[-1][:, _VALIDATION, _LOSS]
            has_improved = (error < lowest_error) & (epoch <= last_epoch)
            is_best = np.where(validates, has_improved, epoch == limits)
            if epoch > 0 and is_best.any():
                lowest_error[is_best] = error[is_best]
                best_epoch[is_best] = epoch
                last_epoch[is_best] = np.minimum(limits, epoch + self.schedule.patience)[is_best]
            if epoch == 0 or is_best.any():
                kept = self._keep_best(kept, [outputs, *self.parameters], is_best)
            if epoch >= last_epoch.max():
                break
            self.step(loss, epoch)
        outputs, *parameters = (tensor.cpu().numpy() for tensor in kept)
        trained = []
        for i, problem in enumerate(self.problems):
            padded = zip(parameters, self.shapes[i], strict=True)
            arrays = [stack[i, :rows, :columns].copy() for stack, (rows, columns) in padded]
            node_outputs = outputs[i, : len(problem.features)].astype(np.float64)
            curves = np.array(history)[: last_epoch[i] + 1, i]
            trained.append(Trained(arrays, node_outputs, int(best_epoch[i]), curves))
        return trained

    def evaluate(self) -> tuple[Tensor, Tensor, Tensor]:
        """Run the networks once, and score them.

        Returns
        -------
        loss : Tensor
            The loss to minimise, less its L2 terms.
        outputs : Tensor of shape (n_members, n_nodes, n_outputs)
            The outputs without dropout.
        scores : Tensor of shape (n_members, 2, 2)
            This epoch's row of each member's `Trained.history`, also without dropout.
        """
        drop = self._drop_out if self.schedule.dropout else None
        outputs = forward(self.parameters, self.inputs, self.graphs, drop)[0].float()
        errors = self._errors(outputs)
        loss = (self.weights[:, _TRAINING] * errors).sum()
        if self.laplacian is not None:
            loss = loss + self.smoothing @ smoothness(self._responses(outputs), self.laplacian)
        with torch.no_grad():
            if drop:
                outputs = forward(self.parameters, self.inputs, self.graphs)[0].float()
                errors = self._errors(outputs)
            scores = self.weights @ torch.stack([errors, self._is_right(outputs)], dim=-1)
            return loss, outputs.detach(), scores / self.weights.sum(dim=-1, keepdim=True)

    def step(self, loss: Tensor, epoch: int) -> None:
        """Take one step of Adam, with the gradient of the L2 terms added to that of `loss`."""
        rate = self.schedule.learning_rate * self.schedule.decay ** (epoch // DECAY_EPOCHS)
        self.optimiser.param_groups[0]["lr"] = rate
        self.optimiser.zero_grad()
        loss.backward()
        for weights in self.parameters[::2]:  # the others are biases
            weights.grad.addcmul_(weights.detach(), self.l2, value=2)
        self.optimiser.step()

    def _errors(self, outputs: Tensor) -> Tensor:
        if self.schedule.is_regression:
            return (outputs - self.targets)[..., 0].square() / 2
        if outputs.shape[-1] > 1:
            return -(outputs.log_softmax(dim=-1) * self.targets).sum(dim=-1)
        return (functional.softplus(outputs) - outputs * self.targets)[..., 0]

    def _responses(self, outputs: Tensor) -> Tensor:
        if self.schedule.is_regression:
            return outputs
        return outputs.softmax(dim=-1) if outputs.shape[-1] > 1 else outputs.sigmoid()

    def _is_right(self, outputs: Tensor) -> Tensor:
        if outputs.shape[-1] > 1:
            return self.targets.gather(-1, outputs.argmax(dim=-1, keepdim=True))[..., 0]
        return ((outputs > 0) == (self.targets > 0))[..., 0].float()

    def _drop_out(self, hidden: Tensor) -> Tensor:
        share = 1 - self.schedule.dropout
        masks = [
            generator.random((len(problem.features), hidden.shape[-1]), np.float32) < share
            for problem, generator in zip(self.problems, self.generators, strict=True)
        ]
        return hidden * (self._stack(masks) / share).to(hidden.dtype)

    def _initialise(self, problem: Problem, generator: np.random.Generator) -> list[np.ndarray]:
        """Draw Glorot's weights. With a skip path, a network starts as that path alone, at zero."""
        terms = self.graphs.order + 1 if self.graphs.order > 1 else 1
        sizes = [problem.features.shape[1], *self.schedule.widths, problem.targets.shape[1]]
        arrays = []
        for inputs, outputs in pairwise(sizes):
            limit = np.sqrt(6 / (terms * inputs + outputs))
            arrays.append(generator.uniform(-limit, limit, (terms * inputs, outputs)))
            arrays.append(np.zeros((1, outputs)))
        if self.schedule.skip:
            arrays[-2][:] = 0  # the last layer's weights
            arrays.append(np.zeros((terms * sizes[0], sizes[-1])))
        return arrays

    def _join_laplacians(self) -> Tensor | Graphs | None:
        matrices = [problem.laplacian for problem in self.problems]
        if matrices[0] is None or not self.smoothing.any():
            return None
        if any(sparse.issparse(matrix) for matrix in matrices):
            return Graphs.of(list(map(sparse.csr_array, matrices)), 1, self.targets)
        if all(matrix is matrices[0] for matrix in matrices):
            return self._stack(matrices[:1])[0]
        return self._stack(matrices)

    def _stack_setting(self, name: str) -> Tensor:
        return self._stack([np.full((1, 1), getattr(problem, name)) for problem in self.problems])

    def _stack(self, arrays: Sequence) -> Tensor:
        """Pad the members' matrices with zeros to one shape, and stack them on the device."""
        largest = np.max([array.shape for array in arrays], axis=0)
        stack = np.zeros((len(arrays), *largest), np.float32)
        for member, array in zip(stack, arrays, strict=True):
            member[: array.shape[0], : array.shape[1]] = array
        return torch.from_numpy(stack).to(self.device)

    @torch.no_grad()
    def _keep_best(
        self, kept: list[Tensor], current: list[Tensor], is_best: np.ndarray
    ) -> list[Tensor]:
        """Copy the current tensors over the kept ones, for the members that are at their best."""
        if not kept:
            return [tensor.detach().clone() for tensor in current]
        is_chosen = torch.from_numpy(is_best).to(self.device)[:, None, None]
        for old, new in zip(kept, current, strict=True):
            if is_best.all():
                old.copy_(new)
            else:
                torch.where(is_chosen, new, old, out=old)
        return kept
