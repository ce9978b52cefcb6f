"""The built-in steps, as a plugin like any other. A kind is imported when it is asked for."""

from bidsnet.hooks import Steps, hookimpl


@hookimpl
def bidsnet_builders() -> Steps:
    from bidsnet.connectivity.group_lasso import GroupLasso
    from bidsnet.connectivity.lasso import ElasticNet, Lasso
    from bidsnet.connectivity.pearson import Pearson

    return {"pearson": Pearson, "lasso": Lasso, "enet": ElasticNet, "group-lasso": GroupLasso}


@hookimpl
def bidsnet_features() -> Steps:
    from bidsnet.features.edges import Edges
    from bidsnet.features.graph import GraphMeasures
    from bidsnet.features.hcc import ClusteringCoefficients
    from bidsnet.features.weights import Weights

    return {
        "edges": Edges,
        "graph": GraphMeasures,
        "hcc": ClusteringCoefficients,
        "weights": Weights,
    }


@hookimpl
def bidsnet_transforms() -> Steps:
    from bidsnet.transforms.ks import KolmogorovSmirnov
    from bidsnet.transforms.pca import PrincipalComponents
    from bidsnet.transforms.relief import Relief
    from bidsnet.transforms.scale import Scale

    return {"scale": Scale, "pca": PrincipalComponents, "ks": KolmogorovSmirnov, "relief": Relief}


@hookimpl
def bidsnet_models() -> Steps:
    from bidsnet.models.gcn import PopulationGCN
    from bidsnet.models.logistic import Logistic
    from bidsnet.models.svm import MultiKernelSVM, RadialSVM

    return {
        "logistic": Logistic,
        "svm-rbf": RadialSVM,
        "svm-multikernel": MultiKernelSVM,
        "gcn": PopulationGCN,
    }


@hookimpl
def bidsnet_explainers() -> Steps:
    from bidsnet.explainers.covariates import CoefficientsOnCovariates, Demographics
    from bidsnet.explainers.differences import GroupDifferences
    from bidsnet.explainers.hcc_methods import Agreement, MeanCoefficients
    from bidsnet.explainers.hyperedges import AverageHyperedges, EdgeDegrees
    from bidsnet.explainers.optimism import Optimism
    from bidsnet.explainers.relief_weights import ReliefWeights

    return {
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
