"""What a model is given so that it can tune its own parameters inside a training fold."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np


class Design(NamedTuple):
    """The features that reach a model.

    Attributes
    ----------
    values : ndarray of shape (rows, columns)
        The features.
    blocks : ndarray of shape (columns,)
        For each column, the number of its view and type of feature.

    Examples
    --------
    >>> import bidsnet, numpy as np
    >>> values, blocks = bidsnet.Design(np.zeros((5, 3)), np.array([0, 0, 1]))
    >>> values[:, blocks == 0].shape
    (5, 2)
    """

    values: np.ndarray
    blocks: np.ndarray


@dataclass(frozen=True, eq=False)
class InnerSplit:
    """One split of a training fold, to tune on. It unpacks as ``train, test``.

    A model gets a list of these if its ``fit`` has the parameter ``splits``. They keep a person's
    sessions and relatives on one side.

    Attributes
    ----------
    train, test : ndarray of int
        The positions, among the rows of ``X``, to fit on and to score.
    refit : callable or None
        Gives `design`.

    Examples
    --------
    >>> import bidsnet, numpy as np
    >>> train, test = bidsnet.InnerSplit(np.array([0, 1, 2]), np.array([3]))
    >>> test
    array([3])
    """

    train: np.ndarray
    test: np.ndarray
    refit: Callable[[np.ndarray], Design] | None = None

    def __iter__(self) -> Iterator[np.ndarray]:
        return iter((self.train, self.test))

    @cached_property
    def design(self) -> Design | None:
        """All rows again, with the earlier steps that use labels fitted on `train` alone.

        It is None where no earlier step uses labels. The model's ``X`` then serves as it is.
        """
        return self.refit(self.train) if self.refit else None
