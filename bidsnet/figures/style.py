"""The one style of all figures, and the parts that they share."""

import io
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import matplotlib as mpl
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure

# Okabe and Ito's palette, which stays distinct under the common colour blindnesses.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
GREY = "#888888"
DOTTED = {"color": "black", "linestyle": ":", "linewidth": 1}  # for chance, zero or a diagonal
DIVERGING = LinearSegmentedColormap.from_list("bidsnet", [COLOURS[0], "white", COLOURS[1]])
_NO_GLYPH = "Glyph .* missing from"
_STYLE = {
    "axes.prop_cycle": mpl.cycler(linestyle=["-", "--", ":"]) * mpl.cycler(color=COLOURS),
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlesize": 10,
    "figure.constrained_layout.use": True,
    "figure.constrained_layout.h_pad": 0.08,
    "figure.constrained_layout.w_pad": 0.08,
    "font.size": 9,
    "legend.frameon": False,
    "svg.hashsalt": "bidsnet",  # else each file gets other ids
    "text.parse_math": False,  # a dollar sign in a user's label is text
}


class FixedFigure(Figure):
    """A figure whose parts are placed by hand, inside its edges. It is saved in half the time."""


@contextmanager
def house_style() -> Iterator[None]:
    """Apply bidsnet's matplotlib settings within a block, or as a function's decorator."""
    with mpl.rc_context(_STYLE):
        yield


def to_svg(figure: Figure) -> bytes:
    """Render a figure as SVG.

    Letters are outlines, unless the font lacks some: then the reader's fonts draw the text.
    """
    with warnings.catch_warnings(record=True) as caught:
        warnings.filterwarnings("always", _NO_GLYPH)
        svg = _save_svg(figure, {})
        if any(re.match(_NO_GLYPH, str(warning.message)) for warning in caught):
            svg = _save_svg(figure, {"svg.fonttype": "none"})
    return svg


def _save_svg(figure: Figure, options: dict[str, str]) -> bytes:
    buffer = io.BytesIO()
    edges = None if isinstance(figure, FixedFigure) else "tight"
    with house_style(), mpl.rc_context(options):
        figure.savefig(buffer, format="svg", metadata={"Date": None}, bbox_inches=edges)
    return buffer.getvalue()


def colour(number: int) -> str:
    """Return the palette's colour of this number. After the last, it starts again."""
    return COLOURS[number % len(COLOURS)]


def shorten(text: str, most: int = 34) -> str:
    """Cut the middle out of a text of over `most` characters.

    Both ends stay, since a region's side is at one of them.
    """
    return text if len(text) <= most else f"{text[: most // 2]}…{text[1 - most // 2 :]}"


def panels(
    count: int, most_across: int, width: float, height: float, **options: Any
) -> tuple[Figure, list[Axes]]:
    """Make a figure with `count` axes, in rows of at most `most_across`.

    `width` and `height` are about the size of each, in inches. `options` go to `Figure.subplots`.
    """
    across = min(count, most_across)
    down = -(-count // across)
    figure = Figure(figsize=(width * across, height * down))
    grid = figure.subplots(down, across, squeeze=False, **options).ravel().tolist()
    for spare in grid[count:]:
        spare.remove()
    return figure, grid[:count]


def grouped_bars(
    axes: Axes, rows: pd.DataFrame, along: str, by: str, height: str, error: str | None = None
) -> None:
    """Draw clusters of bars, with a bar for each row of a table.

    Parameters
    ----------
    axes : Axes
    rows : DataFrame
    along : str
        The column whose values make the clusters.
    by : str
        The column whose values make the bars within a cluster, each in its colour.
    height : str
        The column of the bars' heights.
    error : str, optional
        The column of the error bars' half-lengths.
    """
    clusters = pd.Index(rows[along].unique())
    series = rows.groupby(by, sort=False)
    width = 0.8 / len(series)
    for i, (name, part) in enumerate(series):
        x = clusters.get_indexer(part[along]) + (i + 0.5) * width - 0.4
        errors = part[error] if error else None
        axes.bar(x, part[height], width, yerr=errors, label=name, color=colour(i), ecolor="0.25")
    is_crowded = len(clusters) > 4
    axes.set_xticks(range(len(clusters)), clusters, rotation=90 if is_crowded else 0)
    axes.tick_params("x", labelsize=7 if is_crowded else 9, length=0)


def heatmap(axes: Axes, values: pd.DataFrame, label: str, **options: Any) -> Axes:
    """Draw a table as a heat map, and return the axes of its colour bar.

    The table's index and columns give the ticks, and `label` names the colour bar. `options` go to
    `Axes.imshow`.
    """
    image = axes.imshow(values.to_numpy(float), aspect="auto", interpolation="none", **options)
    rotation = 90 if values.shape[1] > 6 else 0
    axes.set_xticks(range(values.shape[1]), values.columns, rotation=rotation)
    axes.set_yticks(range(len(values)), values.index)
    return axes.figure.colorbar(image, ax=axes, label=label).ax
