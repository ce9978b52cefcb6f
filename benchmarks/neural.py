"""The population-GCN study's models, on 356 ABIDE subjects."""

import warnings

import numpy as np
import torch
from learning import features
from scipy import sparse
from sklearn.linear_model import Lasso, LassoLars
from sklearn.preprocessing import normalize
from timing import row, timed
from torch_geometric.nn import GCNConv

from bidsnet import make_step
from bidsnet.models.neural.population_graph import Nodes, PopulationGraph
from bidsnet.models.neural.problems import Problem, Schedule
from bidsnet.models.neural.training import Batch

NODES, COMPONENTS, WIDTHS, EPOCHS = 356, 214, (1024, 512, 512), 40


def components():
    X, y = features("pearson", "edges", NODES)
    return make_step("pca", n_components=COMPONENTS).fit_transform(X), y


def gcn():
    """The same start, loss and steps. Each epoch also reads the validation loss."""
    torch.set_num_threads(1)
    X, y = components()
    graph = PopulationGraph(Nodes(X, X[:, :0]), "gaussian", 20, 1.0)
    weights = np.zeros((NODES, 2))
    weights[:160, 0] = weights[160:178, 1] = 1

    def batch(precision):
        schedule = Schedule(WIDTHS, 1, False, False, 0.0, 1e-5, 0.9, EPOCHS, precision, "cpu")
        graphs = graph.adjacency(), graph.laplacian(), 0.005
        return Batch([Problem(schedule, X, 1e-4, y[:, None], weights, EPOCHS, 0, *graphs)], "cpu")

    def pytorch_geometric(as_csr):
        start, layers = batch("float32"), []
        for W in start.parameters[::2]:
            layers.append(GCNConv(*W.shape[1:], normalize=False))
            layers[-1].lin.weight.data = W[0].detach().T.contiguous()
        edges = sparse.coo_array(graph.adjacency())
        links = torch.tensor(np.array(edges.coords)).long(), torch.tensor(edges.data).float()
        links = [torch.sparse_coo_tensor(*links).to_sparse_csr()] if as_csr else links
        optimiser = torch.optim.Adam(torch.nn.ModuleList(layers).parameters(), 1e-5)
        inputs, losses = torch.tensor(X).float(), []
        for _ in range(EPOCHS + 1):
            hidden = layers[0](inputs, *links)
            for layer in layers[1:]:
                hidden = layer(hidden.relu(), *links)
            errors = torch.binary_cross_entropy_with_logits(hidden, start.targets[0], reduction=0)
            outputs, size = hidden[:, 0].sigmoid(), sum(x.lin.weight.square().sum() for x in layers)
            losses.append(errors[160:178].mean().item())
            optimiser.zero_grad()
            (
                errors[:160].sum() + 0.005 * outputs @ start.laplacian @ outputs + 1e-4 * size
            ).backward()
            optimiser.step()
        return losses

    with warnings.catch_warnings(action="ignore"):
        csr, (expected,) = timed(pytorch_geometric, [True])
        usual, _ = timed(pytorch_geometric, [False], 1)
    peers = {"PyTorch Geometric": usual / EPOCHS, "with a CSR graph": csr / EPOCHS}
    for precision, tolerance in (("float32", 1e-4), ("bfloat16", 1e-2)):
        ours, ((found,),) = timed(lambda precision: batch(precision).train(), [precision])
        np.testing.assert_allclose(found.history[:, 1, 0], expected, atol=tolerance)
        yield row(
            f"`gcn` epoch, published widths, {NODES} nodes, {precision}", ours / EPOCHS, peers
        )


def src():
    X, y = components()
    D, new = normalize(X[::2]).T, normalize(X[1::2])
    for l1 in (1e-1, 1e-3):
        model = make_step("src", l1=l1).fit(X[::2], y[::2])
        ours, (found,) = timed(model.codes, [new])
        options = {"alpha": l1 / len(D), "fit_intercept": False}
        solvers = {
            "`Lasso`": Lasso(**options, precompute=D.T @ D, max_iter=10_000),
            "`LassoLars`": LassoLars(**options),
        }
        peers = {}
        for name, solver in solvers.items():
            with warnings.catch_warnings(action="ignore"):
                peers[name], (codes,) = timed(
                    lambda rows, s=solver: [s.fit(D, x).coef_.copy() for x in rows], [new], 1
                )
            objectives = [
                np.sum((w @ D.T - new) ** 2, axis=1) / 2 + l1 * np.abs(w).sum(axis=1)
                for w in (found, np.array(codes))
            ]
            assert (objectives[0] <= objectives[1] + 1e-10).all()
        yield row(f"`src`, l1 = {l1:g}, 178 × 178 subjects", ours, peers)


STAGES = {"gcn": gcn, "src": src}
