"""`bidsnet predict`: a saved model meets another dataset."""

import hashlib
import logging
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from bidsnet.analysis.preparation import builders_of
from bidsnet.cohort.eligibility import compute_missing_scans, select_scanned
from bidsnet.cohort.feature_store import FeatureStore
from bidsnet.cohort.labels import assign_labels
from bidsnet.cohort.relatives import Relatives, find_copied_scans
from bidsnet.cohort.selection import Selection
from bidsnet.cohort.variables import Variables
from bidsnet.config.settings import Settings
from bidsnet.errors import DataError, UsageError
from bidsnet.evaluation.fitted import side_inputs
from bidsnet.evaluation.saved import SavedModel
from bidsnet.evaluation.stages import Inputs
from bidsnet.evaluation.targets import Classes
from bidsnet.io.formats.files import naming_in_errors, require_file
from bidsnet.parallel import Progress, Workers
from bidsnet.pipelines.archive import MOST_BYTES
from bidsnet.prediction.matching import matching_parts
from bidsnet.results.folder import AnalysisFolder
from bidsnet.results.summary import answer_columns
from bidsnet.results.verdict import Verdict
from bidsnet.scans.sources import Sources
from bidsnet.statistics.copies import is_among, outlines
from bidsnet.transforms.adjustment import ConfoundRegression
from bidsnet.util.storage import Cache
from bidsnet.util.text import listing

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Prediction:
    cohort: Selection
    table: pd.DataFrame
    said: list[str]
    verdict: Verdict | None = None
    report: Path | None = None


def run_predict(
    model_path: Path,
    bids_dir: Path,
    output_dir: Path,
    settings: Settings,
    progress: Progress | None = None,
) -> Prediction:
    with naming_in_errors(model_path):
        if require_file(model_path).stat().st_size > MOST_BYTES:
            raise DataError(f"It is over {MOST_BYTES // 2**30} GB, which is the limit for a model.")
        content = model_path.read_bytes()
        model = SavedModel.read(content)
    workers = Workers(settings.n_cpus, progress, settings.scheduler)
    cohort = _selected(model, bids_dir, output_dir, settings)
    given = settings.model_dump(mode="json", exclude_defaults=True, exclude={"n_cpus", "work_dir"})
    folder = AnalysisFolder.of_prediction(
        cohort.store.derivatives,
        hashlib.sha256(content).hexdigest(),
        {"model": str(model_path), **given},
    )
    absent = [frozenset(part.absent_regions) for part in model.about.acquisitions]
    cohort = compute_missing_scans(cohort, builders_of([model.fitted.pipeline]), workers, absent)
    features = FeatureStore(cohort, workers, Cache(settings.work_dir or output_dir / ".cache"))
    fitted, rows = model.fitted, np.arange(len(cohort.units))
    features.alongside.append(fitted.pipeline)
    is_known = _was_trained_on(model, features)
    inputs = Inputs(features.load([fitted.pipeline]), _columns(model, Variables(cohort)))
    answers = fitted.answers(inputs, rows)
    probabilities = None
    if hasattr(fitted.model, "predict_proba"):
        side = side_inputs(fitted.pipeline, inputs, rows)
        probabilities = fitted.model.predict_proba(fitted.stage.apply(inputs, rows), **side)

    said = []
    if is_known.any():
        said.append(
            f"The model was trained on the scans of {is_known.sum()} of these {len(rows)} rows. "
            "They are marked in_training, and count in no metric."
        )
    if count := fitted.left_unadjusted(inputs, rows).get(model.about.harmonize or ""):
        said.append(
            f"{count} of these {len(rows)} rows are not harmonised, since the model was not "
            "trained on their site."
        )
    said += _mismatches(model, cohort, inputs)
    table = _table(model, cohort, answers, probabilities).assign(in_training=is_known)

    scored = np.flatnonzero(~is_known[: len(cohort.labels)])
    if len(np.unique(cohort.labels[scored])) > 1:
        from bidsnet.prediction.external_validation import validate  # matplotlib is slow to import

        relatives = Relatives(cohort, find_copied_scans(features))
        outputs = table, answers, probabilities
        verdict, report = validate(folder, model, relatives, inputs.table, scored, *outputs, said)
        return Prediction(cohort, table, [], verdict, report)
    if settings.target and len(scored):
        said.append(
            "There are no metrics: the people who are new to the model do not differ in the target."
        )
    elif settings.target:
        said.append("There are no metrics: nobody who has a label is new to the model.")
    tables = {"predictions": table, "cohort": cohort.table}
    folder.write(
        tables, [], {}, {}, list(cohort.phenotypes.used), dict(model.about.packages.values())
    )
    return Prediction(cohort, table, said)


def _selected(model: SavedModel, bids_dir: Path, output_dir: Path, settings: Settings) -> Selection:
    saved = model.about
    fixed = {"seed": saved.seed, "unlabelled": True, "classes": settings.classes}
    fixed["target_type"] = "classes" if saved.class_values else "continuous"
    fixed |= {} if "sessions" in settings.model_fields_set else {"sessions": saved.sessions}
    sources = Sources.find(bids_dir, output_dir, settings.model_copy(update=fixed))
    cohort = select_scanned(sources, matching_parts(saved.acquisitions, sources))
    builders = builders_of([model.fitted.pipeline])
    for part in cohort.parts:
        part.store.check(builders, part.scans)
    if settings.target:
        cohort = assign_labels(
            cohort, Classes(tuple(saved.classes), tuple(saved.class_values), tuple(saved.cuts))
        )
    _columns(model, Variables(cohort))
    return cohort


def _was_trained_on(model: SavedModel, features: FeatureStore) -> np.ndarray:
    """For each row, whether one of its scans is a training scan, under whatever name."""
    sketches, known = features.sketches(), set(model.about.signatures)
    is_known = np.array([bool(digests & known) for digests in features.signatures()])
    for by_row, trained_on in zip(sketches, model.outlines, strict=False):
        row_of = np.repeat(np.arange(len(by_row)), list(map(len, by_row)))
        runs = outlines([run for row in by_row for run in row])
        is_known[row_of[is_among(runs, trained_on)]] = True
    return is_known


def _mismatches(model: SavedModel, cohort: Selection, inputs: Inputs) -> Iterator[str]:
    about = model.about
    taken_out = [*filter(None, [about.harmonize]), *about.confounds]
    if taken_out and not about.classes:
        yield (
            f"The model was trained with {listing(taken_out)} taken out. Its predictions lack the "
            f"part of {about.target} that goes with that, so they are further from the plain "
            "values than its cross-validation suggests."
        )
    steps = model.fitted.stage.sources[0].adjustments
    for encoding in (step.encoding for step in steps if isinstance(step, ConfoundRegression)):
        for name, values in encoding.unseen(inputs.table).items():
            yield (
                f"The model knows {listing(encoding.levels[name] or ())} as values of the "
                f"confound {name}, "
                f"and not {listing(values)}. People with those are not adjusted for it; if they "
                "are other spellings, recode the column."
            )
    if cohort.target and cohort.target.casefold() != model.about.target.casefold():
        yield (
            f"The model predicts {model.about.target}, and is scored here against {cohort.target}."
        )


def _columns(model: SavedModel, variables: Variables) -> pd.DataFrame:
    numeric, table = model.about.numeric_columns, {}
    for name in model.fitted.pipeline.columns:
        try:
            table[name] = variables.numbers(name) if name in numeric else variables.texts(name)
        except UsageError as error:
            raise UsageError(
                f"The model reads the column {name}. {error} Add it with --phenotype."
            ) from None
    return pd.DataFrame(table, index=range(len(variables.cohort.units)))


def _table(
    model: SavedModel, cohort: Selection, answers: np.ndarray, probabilities: np.ndarray | None
) -> pd.DataFrame:
    classes, table = model.about.classes, cohort.identities.assign(pipeline=model.about.name)
    if cohort.target:
        table["truth"] = pd.Series(np.array(classes)[cohort.labels] if classes else cohort.labels)
    table = table.assign(**answer_columns(answers, classes))
    if probabilities is None:
        return table
    if len(classes) == 2:
        return table.assign(probability=probabilities[:, 1])
    return table.assign(
        **{f"probability_{n}": p for n, p in zip(classes, probabilities.T, strict=True)}
    )
