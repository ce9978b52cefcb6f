"""Every built-in step at its defaults, on small and large inputs, without a peer."""

import tempfile
import time
from functools import partial

import numpy as np
from jobs import unpacked
from timing import duration, subjects, timed

import bidsnet
from bidsnet.pipelines.grammar import parse_pipeline
from bidsnet.pipelines.registry import registry

REGIONS = 90, 264, 400


def built_in(*kinds):
    return [step for kind in kinds for step in registry().steps(kind) if step.package == "bidsnet"]


def line(step, seconds):
    return f"| `{step.name}` | {' | '.join(map(duration, seconds))} |"


def per_scan():
    for step in built_in("builder", "features"):
        seconds = []
        for regions in REGIONS:
            inputs = subjects(regions)[:3]
            if step.declares("needs") == "weights":
                inputs = [np.abs(np.corrcoef(series.T)) for series in inputs]
            if step.kind == "builder":
                seconds.append(
                    timed(lambda s, name=step.name: bidsnet.build_network(s, name), inputs, 2)[0]
                )
                continue
            builder = "enet" if step.cls.takes == "hypergraph" else "covariance"
            networks = [bidsnet.build_network(series, builder) for series in inputs]
            fitted = bidsnet.make_step(step.name).fit(networks)
            seconds.append(
                timed(lambda network, made=fitted: made.transform([network]), networks, 2)[0]
            )
        yield line(step, seconds)


def per_fit():
    """On simulated edges. Models get their principal components, as they usually do."""
    seconds = {step.name: [] for step in built_in("transform", "model")}
    for people, regions in ((40, 90), (884, 90), (884, 264), (884, 400)):
        generator, y = np.random.default_rng(0), np.arange(people) % 2
        edges = regions * (regions - 1) // 2
        X = generator.normal(size=(people, 50)) @ generator.normal(size=(50, edges))
        X += generator.normal(0, 7, X.shape) + np.outer(y, generator.normal(0, 0.5, edges))
        for step in built_in("transform", *["model"] * (regions == 90)):
            given = X if step.kind == "transform" else bidsnet.make_step("pca").fit_transform(X)
            fit = partial(bidsnet.make_step(step.name).fit, y=y)
            seconds[step.name].append(timed(fit, [given], 1 + (people < 99))[0])
    yield from (line(step, seconds[step.name]) for step in built_in("transform", "model"))


def explainers(names=()):
    """Each, added to a finished 10-fold analysis. Those of models fit the folds again."""
    of_models = ["auto", "pearson+edges+pca+gcn", "pearson+fisher-z+cpm"]
    of_models.append("(covariance+tangent,pearson+edges)+stacked-ridge")
    hyper_networks = ["lasso+hcc+ks+svm-rbf", "enet+hcc+ks+svm-rbf"]
    names = names or [step.name for step in built_in("explainer") if step.name != "optimism"]
    seconds = {name: [] for name in names}
    for people in (40, 884):
        with tempfile.TemporaryDirectory() as folder:
            data = unpacked(folder, people)
            by_class, by_age = (
                bidsnet.load_cohort(data, t, n_cpus=1) for t in ("diagnosis", "age")
            )
            for name, times in seconds.items():
                explainer = registry().find(name).make({}, 0)
                cohort = by_age if explainer.targets == "continuous" else by_class
                chosen = hyper_networks if explainer.targets == "two classes" else of_models
                chosen = [p for p in chosen if explainer.applies_to(parse_pipeline(p))]
                chosen = chosen if explainer.targets == "two classes" else chosen[:1]
                bidsnet.evaluate(cohort, chosen, permutations=0, repeats=1)
                started = time.perf_counter()
                bidsnet.evaluate(cohort, chosen, permutations=0, repeats=1, explain=name)
                times.append(time.perf_counter() - started)
    yield from (line(registry().find(name), times) for name, times in seconds.items())


STAGES = {"per-scan": per_scan, "per-fit": per_fit, "explainers": explainers}
