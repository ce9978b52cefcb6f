"""The tables of docs/accuracy.md."""

import tempfile
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pandas as pd
from jobs import unpacked
from neural import components
from timing import shared

import bidsnet
from bidsnet.config.loading import load_settings
from bidsnet.config.overrides import resolve_pipelines

COHORTS = "abide", "cni", "ucla"
ALL_COHORTS = {
    "fibromyalgia": ("diagnosis", {"task": "rest"}),
    **dict.fromkeys(("cobre", "ucla"), ("diagnosis", {})),
    "nki": ("sex", {"classes": ["F", "M"]}),
    **dict.fromkeys(("cni", "adhd200", "abide", "abide-cc200"), ("diagnosis", {})),
}
MODELS = "logistic ridge kernel-ridge svm-linear svm-rbf gcn mlp tree"
PIPELINES = [
    "auto",
    "(covariance+tangent,enet+weights)+kernel-ridge",
    "pearson+edges+logistic",
    *(f"pearson+edges+pca+{model}" for model in MODELS.split()),
    "pearson+edges+diffusion-map+svm-linear",
    "partial+edges+ridge",
    "dynamic+edges+ridge",
    "pearson+graph+scale+svm-rbf",
    "enet+weights+svm-rbf",
    "enet+hcc+svm-multikernel",
    "enet+hcc+ks+svm-rbf",
]


@contextmanager
def cohort(name):
    with tempfile.TemporaryDirectory() as folder:
        yield bidsnet.load_cohort(unpacked(folder, 0, name), "diagnosis", n_cpus=1)


def areas(pipelines, suffix="", **options):
    columns = []
    for name in COHORTS:
        with cohort(name) as people:
            metrics = bidsnet.evaluate(people, pipelines, **options).metrics
        columns.append(metrics[metrics["metric"] == "auc"].set_index("pipeline")["mean"])
    for name in [*pipelines, *["covariates"] * ("auto" in pipelines)]:
        yield f"| `{name}`{suffix} | {' | '.join(f'{own[name]:.3f}' for own in columns)} |"


def repeated():
    pipelines = [f"pearson+edges+pca+{model}" for model in ("logistic", "gcn")]
    return areas(pipelines, ", five repeats", repeats=5)


def seeds():
    """How much the score of `auto` moves with the seed, under the default repeats."""
    for name, (target, options) in ALL_COHORTS.items():
        with tempfile.TemporaryDirectory() as folder:
            people = bidsnet.load_cohort(unpacked(folder, 0, name), target, **options)
            quick = {"covariates": "none", "permutations": 0}
            runs = [bidsnet.evaluate(people, seed=seed, **quick) for seed in range(10)]
        scores = [results.verdict.score for results in runs]
        repeats = runs[0].predictions["repeat"].max()
        cells = f"{len(people.labels):,} | {repeats} | {np.mean(scores):.3f}"
        yield f"| `{name}`, {target} | {cells} | {np.std(scores, ddof=1):.4f} |"


def several_views():
    """On the people who have both atlases, in three repeats."""
    tables = sorted((shared() / "data/samples/abide-freesurfer").glob("*.tsv"))
    with tempfile.TemporaryDirectory() as folder:
        data, noise = unpacked(folder, 0), Path(folder, "noise.tsv")
        people = pd.read_csv(data / "participants.tsv", sep="\t", index_col=0).index
        unpacked(folder, 0, "abide-cc200")
        values = np.random.default_rng(0).normal(size=(len(people), 300))
        pd.DataFrame(values, people).add_prefix("noise").to_csv(noise, sep="\t")
        by_target = [
            _scores_of_views(data, target, options, [*tables, noise])
            for target, options in (
                ("diagnosis", {}),
                ("age", {}),
                ("sex", {"classes": ["F", "M"]}),
            )
        ]
    for name in by_target[0]:
        yield f"| {name} | {' | '.join(f'{scores[name]:.3f}' for scores in by_target)} |"


def _scores_of_views(data, target, options, tables):
    quick = {"repeats": 3, "covariates": "none"}
    both = bidsnet.load_cohort(data, target, atlas=["AAL116", "CC200"], fuse=True, **options)
    fused = bidsnet.evaluate(both, explain="view-weights", explained_repeats=3, **quick)
    people = both.participants["participant_id"].tolist()
    options = options | {"atlas": "AAL116", "participant_label": people, "phenotype": tables}
    cohort = bidsnet.load_cohort(data, target, **options)
    anatomy = bidsnet.evaluate(cohort, predictors=["aseg_table.*", "*aparc*"], **quick)
    noisy = bidsnet.evaluate(cohort, predictors="noise*", **quick)
    means = anatomy.metrics[anatomy.metrics["metric"] == anatomy.main_metric].set_index("pipeline")
    return {
        "AAL-116 alone": means["mean"]["auto (connectome alone)"],
        "Craddock-200 alone": fused.view_weights["alone"].iloc[1],
        "Both atlases, fused": fused.verdict.score,
        "FreeSurfer's tables alone": means["mean"]["predictors"],
        "AAL-116 and FreeSurfer's tables": anatomy.verdict.score,
        "AAL-116 and 300 columns of noise": noisy.verdict.score,
    }


def precision():
    """356 ABIDE subjects, half of them held out: one split, five seeds."""
    X, y = components()
    order = np.random.default_rng(0).permutation(len(y))
    X, y = X[order], y[order]
    published = dict(resolve_pipelines(load_settings({}, "population-gcn"))[-1].parameters["gcn"])
    settings = {
        "Defaults": {},
        "Defaults, published widths": {"widths": published["widths"]},
        "As published": published,
    }
    hidden = np.where(np.arange(len(y)) < 178, y, -1)
    splits = [(np.arange(160), np.arange(160, 178))]

    def spread(**options):
        models = [bidsnet.make_step("gcn", random_state=seed, **options) for seed in range(5)]
        right = [np.mean((m.fit(X, hidden, splits).transduction_ == y)[178:]) for m in models]
        return f"{np.mean(right):.3f} ({min(right):.3f} to {max(right):.3f})"

    for name, options in settings.items():
        cells = [spread(precision=precision, **options) for precision in ("float32", "bfloat16")]
        yield f"| {name} | {' | '.join(cells)} |"


STAGES = {
    "accuracy": lambda: areas(PIPELINES, cv="by:fold"),
    "accuracy-src": lambda: areas(["pearson+edges+pca+src"], cv="by:fold"),
    "repeated": repeated,
    "seeds": seeds,
    "several-views": several_views,
    "precision": precision,
}
