"""A saved model's answers for a cohort, and what a reader should know of them."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from bidsnet.cohort.feature_store import FeatureStore
from bidsnet.cohort.selection import Selection
from bidsnet.cohort.variables import Variables
from bidsnet.errors import DataError, UsageError
from bidsnet.evaluation.saved import SavedModel
from bidsnet.evaluation.stages import Inputs, Predictors
from bidsnet.io.formats.files import naming_in_errors, require_file
from bidsnet.pipelines.archive import MOST_BYTES
from bidsnet.results.tables import answer_columns
from bidsnet.statistics.copies import Sketch, is_among, outlines
from bidsnet.transforms.adjustment import ConfoundRegression
from bidsnet.util.text import listing

_MOST_RATIO = 1.5


def read_model_file(path: Path) -> tuple[SavedModel, bytes]:
    """Load a model, and return it with its file's content."""
    if path.is_dir():
        files = [*path.glob("*.bidsnet"), *path.glob("models/*.bidsnet")]
        choices = listing(sorted(files)) or "a .bidsnet file in an analysis's models folder"
        raise UsageError(f"{path} is a folder. Give one model's file: {choices}.")
    with naming_in_errors(path):
        if require_file(path).stat().st_size > MOST_BYTES:
            raise DataError(f"It is over {MOST_BYTES // 2**30} GB, which is the limit for a model.")
        content = path.read_bytes()
        return SavedModel.read(content), content


def read_model_columns(model: SavedModel, cohort: Selection) -> pd.DataFrame:
    """Read the table columns that a model needs, as numbers or text as they were in training."""
    variables, numeric = Variables(cohort), model.about.numeric_columns
    table = {}
    for name in model.fitted.pipeline.columns:
        try:
            table[name] = variables.numbers(name) if name in numeric else variables.texts(name)
        except UsageError as error:
            remedy = "Add it with --phenotype." if cohort.source_root else "Give it in `table`."
            raise UsageError(f"The model reads the column {name}. {error} {remedy}") from None
    return pd.DataFrame(table, index=range(len(cohort.units)))


@dataclass(frozen=True, eq=False)
class Application:
    """One model's answers for every row of one cohort."""

    model: SavedModel
    cohort: Selection
    inputs: Inputs
    answers: np.ndarray
    probabilities: np.ndarray | None
    """Rows × classes, if the model gives any."""

    def table(self) -> pd.DataFrame:
        """Return the predictions, with the truth where the cohort has a target."""
        cohort, classes = self.cohort, self.model.about.classes
        table = cohort.identities.assign(pipeline=self.model.about.name)
        if cohort.target:
            truth = np.array(classes)[cohort.labels] if classes else cohort.labels
            table["truth"] = pd.Series(truth)  # which leaves the unlabelled rows empty
        table = table.assign(**answer_columns(self.answers, classes))
        if self.probabilities is None:
            return table
        if len(classes) == 2:
            return table.assign(probability=self.probabilities[:, 1])
        by_class = zip(classes, self.probabilities.T, strict=True)
        return table.assign(**{f"probability_{name}": values for name, values in by_class})

    def remarks(self) -> Iterator[str]:
        """Yield a sentence for each way in which these people differ from the model's training."""
        about, fitted, cohort = self.model.about, self.model.fitted, self.cohort
        rows = np.arange(len(cohort.units))
        if count := fitted.left_unadjusted(self.inputs, rows).get(about.harmonize or ""):
            yield (
                f"{count} of these {len(rows)} rows are not harmonised, since the model was not "
                "trained on their site."
            )
        if isinstance(last := fitted.stage.sources[-1], Predictors):
            yield from last.standardisation.remarks(self.inputs.table)
        yield from self._other_units()
        taken_out = [name for name in (about.harmonize, *about.confounds) if name]
        if taken_out and not about.classes:
            yield (
                f"The model was trained with {listing(taken_out)} taken out. Its predictions lack "
                f"the part of {about.target} that goes with that, so they may be further from the "
                "plain values than its cross-validation suggests."
            )
        steps = fitted.stage.sources[0].adjustments  # every view has the same confounds
        encodings = [step.encoding for step in steps if isinstance(step, ConfoundRegression)]
        for encoding in encodings:
            for name, values in encoding.unseen(self.inputs.table).items():
                yield (
                    f"The model knows {listing(encoding.levels[name] or ())} as values of the "
                    f"confound {name}, and not {listing(values)}. People with those are not "
                    "adjusted for it; if they are other spellings, recode the column."
                )
        if cohort.target and cohort.target.casefold() != about.target.casefold():
            yield f"The model predicts {about.target}, and is scored here against {cohort.target}."

    def _other_units(self) -> Iterator[str]:
        """Correlations have no unit, but weights do."""
        pipeline = self.model.fitted.pipeline
        for view, source in zip(pipeline.views, self.model.fitted.stage.sources, strict=False):
            values = self.inputs.views[pipeline.view_key(view)].values
            if view.reads_weights and values is not None:
                ratio = np.mean([np.nanmean(row) for row in values]) / source.means.mean()
                if not 1 / _MOST_RATIO < ratio < _MOST_RATIO:
                    yield (
                        f"The features of these weights are on average {ratio:.2g} times those "
                        "that the model was trained on. If the weights are in another unit, the "
                        "predictions are wrong: convert them, and import them again."
                    )


def apply_model(model: SavedModel, features: FeatureStore) -> Application:
    """Compute a prepared cohort's features, and ask the model about each row."""
    fitted, cohort = model.fitted, features.cohort
    inputs = Inputs(features.load([fitted.pipeline]), read_model_columns(model, cohort))
    rows = np.arange(len(cohort.units))
    X = fitted.stage.apply(inputs, rows)
    probabilities = None
    if hasattr(fitted.model, "predict_proba"):
        probabilities = fitted.model.predict_proba(X, **fitted.side_inputs(inputs, rows))
    answers = fitted.answer_features(X, inputs, rows)
    return Application(model, cohort, inputs, answers, probabilities)


def find_training_rows(
    model: SavedModel, signatures: list[set[str]], sketches: list[list[list[Sketch]]]
) -> np.ndarray:
    """Say of each row whether one of its scans is a training scan, under whatever name."""
    known = set(model.about.signatures)
    is_known = np.array([bool(digests & known) for digests in signatures])
    for by_row, trained_on in zip(sketches, model.outlines, strict=False):
        row_of = np.repeat(np.arange(len(by_row)), list(map(len, by_row)))
        runs = outlines([run for row in by_row for run in row])
        is_known[row_of[is_among(runs, trained_on)]] = True
    return is_known
