"""`bidsnet predict`: a saved model meets another dataset."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bidsnet.analysis.validation import builders_of, check_builders
from bidsnet.cohort.eligibility import select_scanned
from bidsnet.cohort.feature_store import FeatureStore
from bidsnet.cohort.labels import assign_labels
from bidsnet.cohort.relatives import Relatives, find_copied_scans
from bidsnet.cohort.selection import Selection
from bidsnet.config.loading import load_settings, plain_values
from bidsnet.evaluation.saved import SavedModel
from bidsnet.evaluation.targets import Classes
from bidsnet.parallel import Progress, Workers
from bidsnet.prediction.applying import (
    apply_model,
    find_training_rows,
    read_model_columns,
    read_model_file,
)
from bidsnet.prediction.matching import matching_parts
from bidsnet.results.folders import prediction_folder
from bidsnet.results.table_files import Provenance, table_files
from bidsnet.results.verdict import Verdict
from bidsnet.scans.sources import Sources


@dataclass(frozen=True)
class Prediction:
    """What `predict` has to show. Only a validation has a verdict and a report."""

    cohort: Selection
    table: pd.DataFrame
    remarks: list[str]
    verdict: Verdict | None = None
    report: Path | None = None


def run_predict(
    model_path: Path,
    bids_dir: Path,
    output_dir: Path,
    options: Mapping[str, Any],
    progress: Progress | None = None,
) -> Prediction:
    """Predict everyone in a dataset and, where it has the target, validate the model there."""
    settings = load_settings(options)
    model, content = read_model_file(model_path)
    cohort, pipeline = _select(model, bids_dir, output_dir, options), model.fitted.pipeline
    given = plain_values(settings, exclude_defaults=True, exclude={"n_cpus", "work_dir"})
    given = {"model": str(model_path), **given}
    folder, identity = prediction_folder(output_dir, hashlib.sha256(content).hexdigest(), given)

    workers = Workers(settings.n_cpus, progress, settings.scheduler)
    absent = [frozenset(part.absent_regions) for part in model.about.acquisitions]
    features = FeatureStore.read(cohort, workers, [pipeline], builders_of([pipeline]), absent)
    cohort, sketches = features.cohort, features.sketches()
    is_known = find_training_rows(model, features.signatures(), sketches)
    application = apply_model(model, features)
    table = application.table().assign(in_training=is_known)
    remarks = [*application.remarks(), *filter(None, [model.version_warning])]
    if is_known.any():
        remarks.insert(
            0,
            f"The model was trained on the scans of {is_known.sum()} of these {len(table)} rows. "
            "They are marked in_training, and count in no metric.",
        )

    scored = np.flatnonzero(~is_known[: len(cohort.labels)])
    if len(np.unique(cohort.labels[scored])) > 1:
        from bidsnet.prediction.external_validation import validate_externally  # draws figures

        relatives = Relatives(cohort, find_copied_scans(cohort, sketches))
        verdict, files = validate_externally(application, table, scored, relatives, given, remarks)
        folder.replace(files, identity, in_place=True)
        return Prediction(cohort, table, [], verdict, output_dir / "report.html")

    if settings.target and len(scored):
        remarks.append(
            "There are no metrics: the people who are new to the model do not differ in the target."
        )
    elif settings.target:
        remarks.append("There are no metrics: nobody who has a label is new to the model.")
    packages = dict(model.about.packages.values())
    provenance = Provenance(given, packages, list(cohort.phenotypes.used), cohort.source_root)
    files = table_files({"predictions": table, "cohort": cohort.table}, provenance)
    folder.replace(files, identity, in_place=True)
    return Prediction(cohort, table, remarks)


def _select(
    model: SavedModel, bids_dir: Path, output_dir: Path, options: Mapping[str, Any]
) -> Selection:
    """Select the scans that match the model's, and refuse what it could not be applied to."""
    about = model.about
    settings = replace(
        load_settings({**options, "sessions": options.get("sessions") or about.sessions}),
        seed=about.seed,
        unlabelled=True,
        target_type="classes" if about.class_values else "continuous",
    )
    sources = Sources.find(bids_dir, output_dir, settings)
    cohort = select_scanned(sources, matching_parts(about.acquisitions, sources))
    check_builders(cohort, [model.fitted.pipeline])
    if settings.target:
        classes = Classes(tuple(about.classes), tuple(about.class_values), tuple(about.cuts))
        cohort = assign_labels(cohort, classes)
    read_model_columns(model, cohort)
    return cohort
