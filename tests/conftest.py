import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from helpers import write_cohort
from hypothesis import settings
from threadpoolctl import threadpool_limits

from bidsnet.cli.main import run
from bidsnet.evaluation.splits import MOST_DEFAULT_REPEATS
from bidsnet.pipelines.registry import registry

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def one_thread():
    import scipy.linalg  # noqa: F401

    with threadpool_limits(1):
        yield


@pytest.fixture(scope="session", autouse=True)
def one_repeat():
    """Toy cohorts would get 60 repeats by default. `usual_repeats` brings that back."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("bidsnet.evaluation.splits.MOST_DEFAULT_REPEATS", 1)
        yield


@pytest.fixture
def usual_repeats(monkeypatch):
    monkeypatch.setattr("bidsnet.evaluation.splits.MOST_DEFAULT_REPEATS", MOST_DEFAULT_REPEATS)


@pytest.fixture(scope="session")
def shared():
    folder = os.environ.get("BIDSNET_TEST_DATA")
    if not folder:
        pytest.skip("real data: set BIDSNET_TEST_DATA to the folder that holds the cohorts")
    return Path(folder).resolve()


@pytest.fixture(scope="session")
def abide_series(shared):
    with np.load(shared / "data/cohorts/abide/arrays.npz") as arrays:
        return [arrays[name].astype(float) for name in arrays.files]


@pytest.fixture(scope="session")
def unpack(shared, tmp_path_factory):
    def unpacked(cohort, subjects=0):
        root = tmp_path_factory.getbasetemp() / f"{cohort}-{subjects}"
        if not root.exists():
            script = [sys.executable, shared / "unpack_cohort.py", cohort, root]
            subprocess.run([*script, f"--subjects={subjects}"], check=True)
        return root

    return unpacked


@pytest.fixture
def data(tmp_path):
    return write_cohort(tmp_path / "data")


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def cli(capsys):
    """Run the command line in this process, and check its exit code."""

    def call(*arguments, code=0):
        one_core = ["--n-cpus=1"] if {"participant", "group"} & set(arguments) else []
        capsys.readouterr()
        returned = run([*one_core, *map(str, arguments)])
        text = "".join(capsys.readouterr())
        assert returned == code, text
        return text

    return call


@pytest.fixture
def plugin():
    """Register steps through the public hooks, for one test."""
    from bidsnet import hookimpl, register_plugin

    def register(package="extra", **steps_by_hook):
        def hook(steps):
            return staticmethod(hookimpl(lambda: steps))

        hooks = {f"bidsnet_{name}": hook(steps) for name, steps in steps_by_hook.items()}
        register_plugin(type(package, (), hooks)())

    yield register
    registry.cache_clear()
