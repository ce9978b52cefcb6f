"""What a step may declare about itself."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from functools import cache
from typing import Any, Literal

from pydantic import TypeAdapter, ValidationError

from bidsnet.errors import UsageError
from bidsnet.util.parameters import parameter_defaults


@dataclass(frozen=True)
class StepTags:
    """Everything that a step may declare. It does so with class attributes of these names.

    All are optional. One of the wrong type is refused by name, before any work. bidsnet looks at
    nothing else of a step but its base class's attributes and the protocols that it implements.

    Attributes
    ----------
    version : int
        Raise it when the step's results change. Cached results are then computed again, and saved
        models of another version are refused.
    regularises : mapping
        For a parameter, "high" or "low": the end that wins a tie in tuning.
    methods_text : str
        The step's phrase in the methods text, with ``{parameter}`` fields.
    regression_text : str
        The phrase for a continuous target, where that differs.
    phenotypes_text : str
        For a model with the parameter ``phenotypes``: what it does with those ``{columns}``.
    value_words : mapping
        For a parameter, the words that stand for some of its text values in the methods text.
    bibtex : str
        The entries that those phrases cite as ``[@key]``.
    uses_labels : bool
        For a transform. With False it is not refitted in each inner split, and is never given y.
    is_quick : bool
        For a builder or features. With True, its result is computed again when it is needed, since
        that takes hardly longer than to load it. Otherwise it is cached.
    half_suffices : bool
        For features that are not stateless. With True they are fitted on half of the cohort, which
        many folds all train on, and so once for all those folds. Declare it if more people would
        hardly change what is learnt.
    regression : bool or None
        Whether it takes a continuous target as well as classes. With None, scikit-learn's
        classifiers take only classes, and its regressors only a continuous target.
    searches : tuple of str
        The parameters of which a model tries several values itself. Its ``fit`` then takes
        ``splits``, a list of `InnerSplit`, and sets ``best_score_`` and ``best_params_``. If it has
        the parameter ``scoring``, that is set to "roc_auc" or "accuracy".
    sequences : tuple of str
        Those of `searches` of which one value is itself a tuple, such as a network's widths.
    transductive : bool
        The model is fitted on every row, with hidden labels as -1, or NaN for a continuous target.
        It sets ``transduction_``, and is scored by ``label_distributions_`` if it has that. This
        may also be one of its parameters.
    semi_supervised : bool
        Under ``--unlabelled``, people without a label reach ``fit`` in that same way.
    takes_views : bool
        The model's ``fit`` takes ``blocks``: for each column, its view and type of feature.
    linear : bool or None
        The model's decisions are ``X @ coef_.T`` plus a constant, so `patterns` can explain it.
        With None, that holds for scikit-learn's linear models.
    balances_classes : bool
        The model's probabilities always assume classes of equal size. Without this tag they do if
        its ``class_weight`` is "balanced".
    shares_input : bool
        The model neither writes to ``X`` nor makes copies of it in double precision. It is then
        given the fold's array itself, which saves memory.
    square_matrices : (float, float)
        For the estimate of memory: (4, n) if it holds four matrices of rows × rows, of at most n
        rows.
    library_megabytes : int
        For the same estimate: the memory that its libraries take, once they are imported.
    saved_types : tuple of type
        The helper classes whose instances it holds, so that it can be saved.
    saves_private : bool
        With False, a saved model leaves out the attributes that start with an underscore. A helper
        class may declare this too.

    Examples
    --------
    >>> import bidsnet
    >>> from sklearn.preprocessing import QuantileTransformer
    >>> class Quantiles(QuantileTransformer):
    ...     uses_labels = False
    ...     methods_text = "a quantile transform"
    >>> bidsnet.StepTags.of(Quantiles).uses_labels
    False
    """

    version: int | float | str = 1
    regularises: Mapping[str, Literal["high", "low"]] = field(default_factory=dict)
    methods_text: str = ""
    regression_text: str = ""
    phenotypes_text: str = "which was also given {columns}"
    value_words: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    bibtex: str = ""
    uses_labels: bool = True
    is_quick: bool = False
    half_suffices: bool = False
    regression: bool | None = None
    searches: tuple[str, ...] = ()
    sequences: tuple[str, ...] = ()
    transductive: bool = False
    semi_supervised: bool = False
    takes_views: bool = False
    linear: bool | None = None
    balances_classes: bool = False
    shares_input: bool = False
    square_matrices: tuple[float, float] = (0, 0)
    library_megabytes: int = 0
    saved_types: tuple[type, ...] = ()
    saves_private: bool = True

    @staticmethod
    def of(step: Any) -> "StepTags":
        """Read and check the tags of a class."""
        return _read_tags(step)


@cache
def _read_tags(step: Any) -> StepTags:
    declared = {
        tag.name: getattr(step, tag.name)
        for tag in fields(StepTags)
        # A method or property of such a name is the class's business, and no declaration.
        if hasattr(step, tag.name) and not hasattr(getattr(step, tag.name), "__get__")
    }
    try:
        tags = _adapter().validate_python(declared)
    except ValidationError as error:
        fault = error.errors()[0]
        name = str(fault["loc"][0])
        raise UsageError(
            f"{step.__name__}.{name} cannot be {declared[name]!r}. {fault['msg']}. "
            "See help(bidsnet.StepTags)."
        ) from None
    _check_fields(step, tags)
    return tags


def _check_fields(step: Any, tags: StepTags) -> None:
    """Refuse a phrase that could not be filled in, which would else fail after all the work."""
    for name in ("methods_text", "regression_text", "phenotypes_text"):
        text = getattr(tags, name)
        if "{" not in text and "}" not in text:
            continue
        known = ["columns"] if name == "phenotypes_text" else parameter_defaults(step)
        try:
            text.format(**dict.fromkeys(known, ""))
        except (KeyError, IndexError, ValueError, AttributeError) as error:
            raise UsageError(
                f"{step.__name__}.{name} cannot be filled in ({error}). Its braces may hold only a "
                f"bare name of these: {', '.join(known) or 'none'}. Double any other brace."
            ) from None


@cache
def _adapter() -> TypeAdapter[Any]:
    return TypeAdapter(StepTags)
