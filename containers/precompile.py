"""Compile the installed kernels for a portable CPU, by running every step on a tiny cohort."""

import gc
import io
import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import redirect_stderr, redirect_stdout

import numba

from bidsnet.cli.main import run
from bidsnet.numerics import jit
from bidsnet.pipelines.registry import registry
from bidsnet.util import compat

_SMALL = "--target=diagnosis", "--regions=1-60", "--cv=kfold:2", "--repeats=1", "--n-cpus=1"


def main() -> None:
    if not compat.runs_portable_code():
        print(f"This CPU cannot run {compat.PORTABLE_CPU} code, so none is precompiled.")
        return
    os.environ.pop("NUMBA_CACHE_DIR", None)
    os.environ.update(NUMBA_CPU_NAME=compat.PORTABLE_CPU, NUMBA_CPU_FEATURES="")
    numba.config.reload_config()

    with tempfile.TemporaryDirectory() as folder:
        if run(["demo", folder, "--subjects=24", "--n-cpus=1"]):
            sys.exit("The demo failed, so this installation is broken.")
        for options in _analyses():
            # Not every step fits every other, nor this cohort. The kernels missed are named below.
            with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):
                code = run([f"{folder}/bids", f"{folder}/out", "group", *_SMALL, *options])
            print("Ran" if code == 0 else "Skipped", *options)
    jit.PRECOMPILED.parent.mkdir(exist_ok=True)
    jit.PRECOMPILED.touch()

    kernels = [k for k in gc.get_objects() if type(k) is numba.core.registry.CPUDispatcher]
    ours = [k for k in kernels if k.__module__.startswith("bidsnet")]
    missed = sorted(f"{k.__module__}.{k.__name__}" for k in ours if not k.signatures)
    print(f"{len(ours) - len(missed)} kernels are ready. Not reached:", *missed or ["none"])


def _analyses() -> Iterator[list[str]]:
    """Each registered step in the company of the usual ones, and the hyper-network study."""
    yield ["--target=age"]
    for pipeline in ("auto", "pearson+edges+ridge"):  # enough folds for them to share a kernel
        yield [f"--pipeline={pipeline}", "--cv=kfold:4"]
    for builder in _names("builder"):
        for features in _names("features"):
            yield [f"--pipeline={builder}+{features}+logistic", "--explain=none"]
    for rest in [f"{name}+logistic" for name in _names("transform")] + _names("model"):
        yield [f"--pipeline=enet+hcc+{rest}", "--explain=none"]
    for explainer in _names("explainer"):
        pipelines = "pearson+edges+logistic", "enet+hcc+ks+svm-rbf"
        yield [f"--explain={explainer}", "--pipeline", *pipelines]
    # Last, since after its own denoising the others would have to name theirs.
    yield ["--config=hyper-network"]


def _names(kind: str) -> list[str]:
    return [step.name for step in registry().steps(kind)]


if __name__ == "__main__":
    main()
