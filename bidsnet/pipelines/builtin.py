"""The built-in steps, as a plugin like any other. Each is imported when it is asked for."""

from bidsnet.contracts.hooks import Steps, hookimpl

DEFAULT_HARMONIZER = "combat"


@hookimpl
def bidsnet_readers() -> Steps:
    """The first reader that knows a file gets it, so those of the plainest names come last."""
    return {
        "cpac": "bidsnet.io.readers.cpac:Cpac",
        "halfpipe": "bidsnet.io.readers.halfpipe:Halfpipe",
        "giga-connectome": "bidsnet.io.readers.giga_connectome:GigaConnectome",
        "imported-weights": "bidsnet.io.readers.weights:ImportedWeights",
        "xcp-d": "bidsnet.io.readers.xcpd:Xcpd",
        "fmriprep": "bidsnet.io.readers.fmriprep:Fmriprep",
    }


@hookimpl
def bidsnet_builders() -> Steps:
    """Matrices, and then hyper-networks."""
    return {
        "pearson": "bidsnet.connectivity.pearson:Pearson",
        "partial": "bidsnet.connectivity.covariance:Partial",
        "covariance": "bidsnet.connectivity.covariance:Covariance",
        "dynamic": "bidsnet.connectivity.dynamic:Dynamic",
        "stored": "bidsnet.connectivity.stored:Stored",
        "lasso": "bidsnet.connectivity.lasso:Lasso",
        "enet": "bidsnet.connectivity.lasso:ElasticNet",
        "group-lasso": "bidsnet.connectivity.group_lasso:GroupLasso",
    }


@hookimpl
def bidsnet_features() -> Steps:
    """Those of matrices, and then those of hyper-networks."""
    return {
        "edges": "bidsnet.features.edges:Edges",
        "fisher-z": "bidsnet.features.edges:FisherZ",
        "tangent": "bidsnet.features.tangent:Tangent",
        "graph": "bidsnet.features.graph:GraphMeasures",
        "hcc": "bidsnet.features.hcc:ClusteringCoefficients",
        "weights": "bidsnet.features.weights:Weights",
    }


@hookimpl
def bidsnet_harmonizers() -> Steps:
    """The default of `--harmonizer`."""
    return {DEFAULT_HARMONIZER: "bidsnet.transforms.combat:ComBat"}


@hookimpl
def bidsnet_transforms() -> Steps:
    """Those that ignore the labels, and then the selectors."""
    return {
        "scale": "bidsnet.transforms.scale:Scale",
        "pca": "bidsnet.transforms.pca:PrincipalComponents",
        "diffusion-map": "bidsnet.transforms.diffusion_map:DiffusionMap",
        "ks": "bidsnet.transforms.ks:KolmogorovSmirnov",
        "relief": "bidsnet.transforms.relief:Relief",
        "correlation": "bidsnet.transforms.correlation:Correlation",
    }


@hookimpl
def bidsnet_models() -> Steps:
    """From linear models to neural ones."""
    return {
        "logistic": "bidsnet.models.logistic:Logistic",
        "ridge": "bidsnet.models.ridge:Ridge",
        "stacked-ridge": "bidsnet.models.stacked:StackedRidge",
        "kernel-ridge": "bidsnet.models.ridge:KernelRidge",
        "cpm": "bidsnet.models.cpm:ConnectomeModel",
        "svm-linear": "bidsnet.models.svm:LinearSVM",
        "svm-rbf": "bidsnet.models.svm:RadialSVM",
        "svm-multikernel": "bidsnet.models.svm:MultiKernelSVM",
        "src": "bidsnet.models.src:SparseRepresentation",
        "tree": "bidsnet.models.tree:Tree",
        "mlp": "bidsnet.models.neural.mlp:Perceptron",
        "gcn": "bidsnet.models.neural.gcn:PopulationGCN",
    }


@hookimpl
def bidsnet_explainers() -> Steps:
    """The general ones, then those of the population-GCN study and the hyper-network study."""
    return {
        "associations": "bidsnet.explainers.associations:Associations",
        "gaps": "bidsnet.explainers.gaps:Gaps",
        "subgroups": "bidsnet.explainers.subgroups:Subgroups",
        "learning-curve": "bidsnet.explainers.learning_curve:LearningCurve",
        "cpm-networks": "bidsnet.explainers.cpm_networks:SummedNetworks",
        "view-weights": "bidsnet.explainers.view_weights:ViewWeights",
        "patterns": "bidsnet.explainers.patterns:Patterns",
        "occlusion": "bidsnet.explainers.occlusion:Occlusion",
        "qc-fc": "bidsnet.explainers.motion:MotionAndEdges",
        "model-table": "bidsnet.explainers.model_table:ModelTable",
        "embedding": "bidsnet.explainers.neural:HiddenLayer",
        "curves": "bidsnet.explainers.neural:Curves",
        "edge-weights": "bidsnet.explainers.neural:EdgeWeights",
        "demographics": "bidsnet.explainers.covariates:Demographics",
        "group-differences": "bidsnet.explainers.differences:GroupDifferences",
        "edge-degrees": "bidsnet.explainers.hyperedges:EdgeDegrees",
        "hyperedges": "bidsnet.explainers.hyperedges:AverageHyperedges",
        "relief-weights": "bidsnet.explainers.relief_weights:ReliefWeights",
        "hcc-agreement": "bidsnet.explainers.hcc_methods:Agreement",
        "mean-hcc": "bidsnet.explainers.hcc_methods:MeanCoefficients",
        "hcc-covariates": "bidsnet.explainers.covariates:CoefficientsOnCovariates",
        "optimism": "bidsnet.explainers.optimism:Optimism",
    }
