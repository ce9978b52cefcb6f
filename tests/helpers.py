"""Small datasets for the tests."""

import json

import numpy as np
import pandas as pd


def series_path(root, subject, entities="task-rest", session=None):
    prefix = f"sub-{subject}" + (f"_ses-{session}" if session else "")
    folder = root / f"sub-{subject}" / (f"ses-{session}" if session else "") / "func"
    return folder / f"{prefix}_{entities}_atlas-Toy_stat-mean_timeseries.tsv"


def write_table(path, table):
    path.parent.mkdir(parents=True, exist_ok=True)
    table.to_csv(path, sep="\t", index=False, na_rep="n/a")


def read_table(path, **options):
    return pd.read_csv(path, sep="\t", **options)


def edit_table(path, change):
    write_table(path, change(read_table(path)))


def toy_series(generator, coupling=0.0, volumes=60, regions=10):
    """The first three regions share a signal as strongly as `coupling` says."""
    values = generator.normal(size=(volumes, regions))
    values[:, :3] += coupling * generator.normal(size=(volumes, 1))
    return pd.DataFrame(values, columns=[f"R{number + 1}" for number in range(regions)])


def write_cohort(root, subjects=36, effect=1.0, sessions=(None,), seed=0, regions=10):
    generator = np.random.default_rng(seed)
    numbers = np.arange(subjects)
    table = pd.DataFrame(
        {
            "participant_id": [f"sub-{number + 1:02d}" for number in numbers],
            "diagnosis": np.where(numbers % 2, "patient", "control"),
            "fold": numbers // 2 % 3 + 1,
            "household": numbers // 4,
            "age": generator.integers(20, 60, subjects),
            "sex": generator.choice(["F", "M"], subjects),
        }
    )
    for number in numbers:
        for session in sessions:
            path = series_path(root, f"{number + 1:02d}", session=session)
            write_table(path, toy_series(generator, effect * (number % 2), regions=regions))
    write_table(root / "participants.tsv", table)
    description = {"Name": "toy", "BIDSVersion": "1.11.1", "DatasetType": "derivative"}
    (root / "dataset_description.json").write_text(json.dumps(description))
    return root


def group_table(out, table, name="diagnosis", **options):
    return read_table(out / "group" / name / f"{table}.tsv", **options)


def mean_of(metrics, metric, pipeline=None):
    rows = (
        without_baselines(metrics) if pipeline is None else metrics.query("pipeline == @pipeline")
    )
    return rows[rows["metric"] == metric]["mean"].item()


def without_baselines(metrics):
    return metrics[~metrics["pipeline"].isin(["chance", "covariates", "linear-baseline"])]


def files_of(root):
    """Every file's content, hidden ones too, apart from the dated logs."""
    paths = [path for path in root.rglob("*") if path.is_file() and path.parent.name != "logs"]
    return {str(path.relative_to(root)): path.read_bytes() for path in paths}


def correlated(seed, volumes=80, regions=25):
    generator = np.random.default_rng(seed)
    shared = generator.normal(size=(volumes, 4)) @ generator.normal(size=(4, regions))
    return shared + generator.normal(size=(volumes, regions))


def zscored(series):
    spread = series.std(axis=0)
    return (series - series.mean(axis=0)) / np.where(spread > 1e-12, spread, np.inf)
