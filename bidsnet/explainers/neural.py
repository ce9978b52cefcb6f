"""Inside `gcn` and `mlp`: what they learn, how they train, and what graph they see."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from bidsnet import (
    Context,
    Embedding,
    Finding,
    FoldTask,
    Iterative,
    ModelExplainer,
    OnGraph,
    Pipeline,
    Probe,
)
from bidsnet.figures.neural import curves_figure, edge_weights_figure, embedding_figure

_MOST_EPOCHS_SHOWN = 250
_BINS = 50
_LAYERS = ("input", "last hidden layer")
_CURVES = ["training_loss", "training_accuracy", "validation_loss", "validation_accuracy"]
_COLUMNS = {
    "layer": "The model's input, or its last hidden layer.",
    "role": "Whether the person's label was trained on.",
    "truth": "The observed class or value.",
    "x": "The first t-SNE coordinate.",
    "y": "The second.",
    "epoch": "The number of training steps taken.",
    "training_loss": "The mean cross-entropy, or half squared error, of the training nodes.",
    "training_accuracy": "Their accuracy, under the model's class weights.",
    "validation_loss": "The same loss of the validation nodes, on which training stops.",
    "validation_accuracy": "Their accuracy.",
    "similarity": "The similarity that weighs the edges.",
    "weight": f"The middle of one of {_BINS} equal bins between 0 and 1.",
    "share": "The share of all pairs of nodes in that bin, before the graph is cut.",
}


class _Embedded(Probe):
    """Gives t-SNE coordinates, as layers × rows × 2. The training rows come first."""

    def __call__(self, task: FoldTask, pipeline: Pipeline) -> np.ndarray:
        from sklearn.manifold import TSNE

        fitted, rows = task.fit(pipeline), np.r_[task.fold.train, task.fold.test]
        X = fitted.stage.apply(task.inputs, rows)
        if fitted.has_seen(rows) and isinstance(fitted.model, OnGraph):
            side = fitted.side_inputs(task.inputs, fitted.visible)
            _, hidden = fitted.model.transduce(fitted.stage.output.values, **side)
            hidden = hidden[fitted.positions(rows)]
        else:
            hidden = fitted.model.embed(X, **fitted.side_inputs(task.inputs, rows))
        tsne = TSNE(perplexity=min(30, (len(rows) - 1) / 3), random_state=task.seed)

        def place(layer: np.ndarray) -> np.ndarray:
            # t-SNE needs two columns, so a column of zeros is added.
            wide = np.pad(layer / (layer.std() or 1), ((0, 0), (0, 1)))
            return tsne.fit_transform(wide) if np.ptp(wide, axis=0).any() else 0 * wide[:, :2]

        return np.array([place(X), place(hidden.astype(float))])


class _History(Probe):
    def __call__(self, task: FoldTask, pipeline: Pipeline) -> np.ndarray:
        return np.asarray(task.fit(pipeline).model.training_history())


class _WeightShares(Probe):
    """Gives, for each similarity, the share of the graph's pairs in each bin of weights."""

    gives_array = False

    def __call__(self, task: FoldTask, pipeline: Pipeline) -> dict[str, list[float]]:
        shares = {}
        for name, weights in task.fit(pipeline).model.edge_weights().items():
            counts, _ = np.histogram(weights.clip(max=1), _BINS, (0, 1))
            shares[name] = (counts / len(weights)).tolist()
        return shares


@dataclass
class HiddenLayer(ModelExplainer):
    """t-SNE of a neural model's input and of its last hidden layer."""

    needs = "a pipeline with a neural model that can embed, such as mlp"
    first_fold_only = True
    methods_text = "The input and the last hidden layer were drawn by t-SNE [@maaten2008]."

    def applies_to(self, pipeline: Pipeline) -> bool:
        return pipeline.model.implements(Embedding)

    def probe(self, context: Context, pipeline: Pipeline) -> Probe:
        return _Embedded()

    def explain(self, context: Context) -> list[Finding]:
        tables, samples = [], context.evaluator.samples
        for pipeline in context.pipelines:
            ((fold, layers),) = self.probed(context, pipeline)
            rows = np.r_[fold.train, fold.test]
            truth = samples.labels[rows]
            if samples.classes:
                truth = np.array(samples.classes)[truth]
            roles = np.repeat(["training", "held out"], [len(fold.train), len(fold.test)])
            named = {"pipeline": pipeline.name, "role": roles, "truth": truth}
            people = context.identities.iloc[rows].assign(**named)
            for name, (x, y) in zip(_LAYERS, layers.swapaxes(1, 2), strict=True):
                tables.append(people.assign(layer=name, x=x, y=y))
        table = pd.concat(tables, ignore_index=True)
        caption = (
            "People of the first split, placed by t-SNE so that similar ones lie close. The "
            "network was trained to separate the pale points, so judge it by the solid ones, "
            "which were held out. The axes have no unit."
        )
        figures = {"embedding": embedding_figure(table, context.classes)}
        return [Finding("embedding", "What the network learns", caption, table, _COLUMNS, figures)]


@dataclass
class Curves(ModelExplainer):
    """A model's training and validation loss and accuracy, by epoch."""

    needs = "a pipeline whose model has a training_history, such as mlp"
    methods_text = "The models' losses in training were recorded by epoch."

    def applies_to(self, pipeline: Pipeline) -> bool:
        return pipeline.model.implements(Iterative)

    def probe(self, context: Context, pipeline: Pipeline) -> Probe:
        return _History()

    def explain(self, context: Context) -> list[Finding]:
        tables = []
        for pipeline in context.pipelines:
            for fold, history in self.probed(context, pipeline):
                epochs = np.unique(np.linspace(0, len(history) - 1, _MOST_EPOCHS_SHOWN).astype(int))
                named = {"pipeline": pipeline.name, "repeat": fold.repeat, "fold": fold.name}
                curves = dict(zip(_CURVES, history[epochs].T, strict=True))
                tables.append(pd.DataFrame({**named, "epoch": epochs, **curves}))
        table = pd.concat(tables, ignore_index=True)
        if not context.classes:
            table = table.drop(columns=["training_accuracy", "validation_accuracy"])
        caption = (
            "A line for each split, as the model recorded it. Any validation set is a part of the "
            "training fold, and a gap between the colours is overfitting. If the model chose an "
            "epoch to keep, tuning.tsv has it."
        )
        figures = {"curves": curves_figure(table)}
        return [Finding("curves", "Training", caption, table, _COLUMNS, figures)]


@dataclass
class EdgeWeights(ModelExplainer):
    """The distribution of the population graph's edge weights, under each similarity."""

    methods_text = "The population graph's edge weights were described in the first split."
    needs = "a pipeline whose model has a graph, such as gcn"
    first_fold_only = True

    def applies_to(self, pipeline: Pipeline) -> bool:
        return pipeline.model.implements(OnGraph)

    def probe(self, context: Context, pipeline: Pipeline) -> Probe:
        return _WeightShares()

    def explain(self, context: Context) -> list[Finding]:
        middles = ((np.arange(_BINS) + 0.5) / _BINS).round(6)
        tables = []
        for pipeline in context.pipelines:
            ((_, by_similarity),) = self.probed(context, pipeline)
            for similarity, shares in by_similarity.items():
                named = {"pipeline": pipeline.name, "similarity": similarity}
                tables.append(pd.DataFrame({**named, "weight": middles, "share": shares}))
        table = pd.concat(tables, ignore_index=True)
        caption = (
            "The similarity of every pair of people in the first split's graph, before each keeps "
            "only the strongest edges. A narrow peak means that all pairs look about equally alike."
        )
        figures = {"edge-weights": edge_weights_figure(table)}
        return [Finding("edge-weights", "The population graph", caption, table, _COLUMNS, figures)]
