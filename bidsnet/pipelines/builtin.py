"""The built-in steps, as a plugin like any other. A kind is imported when it is asked for."""

from bidsnet.pipelines.hooks import Steps, hookimpl


@hookimpl
def bidsnet_builders() -> Steps:
    from bidsnet.connectivity.covariance import Covariance, Partial
    from bidsnet.connectivity.dynamic import Dynamic
    from bidsnet.connectivity.group_lasso import GroupLasso
    from bidsnet.connectivity.lasso import ElasticNet, Lasso
    from bidsnet.connectivity.pearson import Pearson

    return {
        "pearson": Pearson,
        "partial": Partial,
        "covariance": Covariance,
        "dynamic": Dynamic,
        "lasso": Lasso,
        "enet": ElasticNet,
        "group-lasso": GroupLasso,
    }


@hookimpl
def bidsnet_features() -> Steps:
    from bidsnet.features.edges import Edges
    from bidsnet.features.graph import GraphMeasures
    from bidsnet.features.hcc import ClusteringCoefficients
    from bidsnet.features.tangent import Tangent
    from bidsnet.features.weights import Weights

    return {
        "edges": Edges,
        "tangent": Tangent,
        "graph": GraphMeasures,
        "hcc": ClusteringCoefficients,
        "weights": Weights,
    }


@hookimpl
def bidsnet_transforms() -> Steps:
    from bidsnet.transforms.diffusion_map import DiffusionMap
    from bidsnet.transforms.ks import KolmogorovSmirnov
    from bidsnet.transforms.pca import PrincipalComponents
    from bidsnet.transforms.relief import Relief
    from bidsnet.transforms.scale import Scale

    return {
        "scale": Scale,
        "pca": PrincipalComponents,
        "diffusion-map": DiffusionMap,
        "ks": KolmogorovSmirnov,
        "relief": Relief,
    }


@hookimpl
def bidsnet_models() -> Steps:
    from bidsnet.models.logistic import Logistic
    from bidsnet.models.neural.gcn import PopulationGCN
    from bidsnet.models.neural.mlp import Perceptron
    from bidsnet.models.ridge import KernelRidge, Ridge
    from bidsnet.models.src import SparseRepresentation
    from bidsnet.models.svm import LinearSVM, MultiKernelSVM, RadialSVM
    from bidsnet.models.tree import Tree

    return {
        "logistic": Logistic,
        "ridge": Ridge,
        "kernel-ridge": KernelRidge,
        "svm-linear": LinearSVM,
        "svm-rbf": RadialSVM,
        "svm-multikernel": MultiKernelSVM,
        "src": SparseRepresentation,
        "tree": Tree,
        "mlp": Perceptron,
        "gcn": PopulationGCN,
    }


@hookimpl
def bidsnet_explainers() -> Steps:
    from bidsnet.explainers.covariates import CoefficientsOnCovariates, Demographics
    from bidsnet.explainers.differences import GroupDifferences
    from bidsnet.explainers.hcc_methods import Agreement, MeanCoefficients
    from bidsnet.explainers.hyperedges import AverageHyperedges, EdgeDegrees
    from bidsnet.explainers.model_table import ModelTable
    from bidsnet.explainers.motion import MotionAndEdges
    from bidsnet.explainers.neural import Curves, EdgeWeights, Embedding
    from bidsnet.explainers.occlusion import Occlusion
    from bidsnet.explainers.optimism import Optimism
    from bidsnet.explainers.patterns import Patterns
    from bidsnet.explainers.relief_weights import ReliefWeights

    return {
        "patterns": Patterns,
        "occlusion": Occlusion,
        "qc-fc": MotionAndEdges,
        "model-table": ModelTable,
        "embedding": Embedding,
        "curves": Curves,
        "edge-weights": EdgeWeights,
        "demographics": Demographics,
        "group-differences": GroupDifferences,
        "edge-degrees": EdgeDegrees,
        "hyperedges": AverageHyperedges,
        "relief-weights": ReliefWeights,
        "hcc-agreement": Agreement,
        "mean-hcc": MeanCoefficients,
        "hcc-covariates": CoefficientsOnCovariates,
        "optimism": Optimism,
    }
