"""What a run shows: log lines, progress and closing tables. Users' text is never markup."""

import io
import logging
import shlex
import sys
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from logging.handlers import BufferingHandler
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypedDict

from rich import box
from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress
from rich.table import Table

from bidsnet.errors import OutputError

if TYPE_CHECKING:
    from bidsnet.results.results import Results
    from bidsnet.results.verdict import Verdict
    from bidsnet.scans.store import ScanStatus
    from bidsnet.workflows.group import GroupRun

logger = logging.getLogger("bidsnet")
_SECONDS_BETWEEN_LINES = 15
_METRIC_HEADINGS = {
    "auc": "AUC",
    "accuracy": "Acc.",
    "balanced_accuracy": "Bal. acc.",
    "sensitivity": "Sens.",
    "specificity": "Spec.",
    "r": "r",
    "r2": "R²",
    "mae": "MAE",
}


class Summary(TypedDict):
    """What a group run has to say, as plain text, so that a repeated command can say it again."""

    warnings: list[str]
    header: list[str]
    rows: list[list[str]]
    lines: list[str]


def _console(stderr: bool = False) -> Console:
    console = Console(stderr=stderr, markup=False, highlight=False, emoji=False)
    if not console.is_terminal:
        console.width = 200  # a log file has no edge to wrap at
    return console


def say(text: str, stderr: bool = False, style: str | None = None) -> None:
    """Print a line as it is."""
    _console(stderr).print(text, style=style, soft_wrap=True)


class _Handler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        is_warning = record.levelno >= logging.WARNING
        say(record.getMessage(), stderr=True, style="yellow" if is_warning else None)


@contextmanager
def showing_log() -> Iterator[None]:
    """Show the package's log on the standard error stream."""
    handler, level = _Handler(), logger.level
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)


@contextmanager
def keeping_log(output_dir: Path | None, level: str) -> Iterator[None]:
    """Keep a dated copy of the log with the results, if the run gets as far as making any."""
    from bidsnet.io.outputs.derivatives import write_log

    kept = io.StringIO()
    handler = logging.StreamHandler(kept)
    handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s"))
    print(shlex.join(["bidsnet", *sys.argv[1:]]), file=kept)
    logger.addHandler(handler)
    try:
        yield
    except OutputError:
        output_dir = None  # a folder that is refused stays just as it was
        raise
    except BaseException as error:
        print(f"Stopped: {error!r}", file=kept)
        raise
    finally:
        logger.removeHandler(handler)
        if output_dir:
            write_log(output_dir, level, kept.getvalue())


@contextmanager
def collecting_warnings() -> Iterator[list[str]]:
    """Give a list that holds, after the block, the warnings that were logged in it."""
    handler, messages = BufferingHandler(sys.maxsize), list[str]()
    handler.setLevel(logging.WARNING)
    logger.addHandler(handler)
    try:
        yield messages
    finally:
        logger.removeHandler(handler)
        messages += [record.getMessage() for record in handler.buffer]


def progress(results: Iterator[Any], total: int, label: str) -> Iterable[Any]:
    """Pass results through, with a bar on a terminal and an occasional line elsewhere."""
    console = _console(stderr=True)
    if console.is_terminal:
        columns = *Progress.get_default_columns(), MofNCompleteColumn()
        with Progress(*columns, console=console) as bar:
            yield from bar.track(results, total, description=f"{label:<10}")
        return
    started = shown = time.monotonic()
    for done, result in enumerate(results, 1):
        yield result
        if done == total or time.monotonic() - shown > _SECONDS_BETWEEN_LINES:
            shown = time.monotonic()
            spent = shown - started
            left = f"; about {spent * (total - done) / done:.0f} s to go" if done < total else ""
            logger.info("%s: %d of %d, in %.0f s%s.", label, done, total, spent, left)


def show_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print a table."""
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False)
    for name in header:
        table.add_column(name, overflow="fold")
    for row in rows:
        table.add_row(*map(str, row))
    _console().print(table)


def show_scans(statuses: Sequence["ScanStatus"]) -> None:
    """Print how many scans are in each state, and why any is not used."""
    counts = Counter[str](status.state for status in statuses)
    states = "computed", "reused", "excluded", "failed"
    show_table(["Scans", *map(str.title, states)], [[len(statuses), *(counts[s] for s in states)]])
    show_unusable(statuses)


def show_unusable(statuses: Iterable["ScanStatus"]) -> None:
    """Print the reason for each scan that is not used."""
    for line in _unusable_lines(statuses):
        say(line)


def show_verdict(verdict: "Verdict") -> None:
    """Print the headline, the evidence and the cautions."""
    for line in _verdict_lines(verdict):
        say(line)


def show_summary(summary: Summary) -> None:
    """Print the closing table and lines of a group run."""
    if summary["rows"]:
        show_table(summary["header"], summary["rows"])
    for line in summary["lines"]:
        say(line)


def summarise_group(run: "GroupRun", warnings: list[str]) -> Summary:
    """Word the metrics and the verdict of a group run, and where its report is."""
    results = run.results
    header, rows, found = list[str](), list[list[str]](), list[str]()
    if len(results.metrics):  # else the verdict already has what the explainers found
        header, rows = _metrics_table(results)
        found = [" ".join(each.summary) for each in results.findings.values() if each.summary]
    lines = [*_verdict_lines(results.verdict, found), *_unusable_lines(run.cohort.statuses)]
    lines += [f"Analysed: {run.cohort} (see cohort.tsv).", f"Report: {run.report}"]
    return Summary(warnings=warnings, header=header, rows=rows, lines=lines)


def _metrics_table(results: "Results") -> tuple[list[str], list[list[str]]]:
    from bidsnet.figures.names import labels_of

    metrics, main = results.metrics, results.main_metric
    others = [name for name in metrics["metric"].unique() if name != main]
    rows = []
    for label, table in metrics.assign(label=labels_of(metrics)).groupby("label", sort=False):
        by_metric = table.set_index("metric")
        score = "{mean:z.3f} ({ci_low:z.3f} to {ci_high:z.3f})".format(**by_metric.loc[main])
        texts = [score.removesuffix(" (nan to nan)")]
        for metric, mean in by_metric["mean"][others].items():
            texts.append(f"{mean:.2g}" if metric == "mae" and mean < 0.01 else f"{mean:z.3f}")
        rows.append([label, *(text.replace("nan", "n/a") for text in texts)])
    headings = [_METRIC_HEADINGS[metric] for metric in others]
    return ["Pipeline", f"{_METRIC_HEADINGS[main]} (95% interval)", *headings], rows


def _unusable_lines(statuses: Iterable["ScanStatus"]) -> list[str]:
    return [f"{s.state.title()}: {s.reason}" for s in statuses if not s.is_usable]


def _verdict_lines(verdict: "Verdict", found: Sequence[str] = ()) -> list[str]:
    return [verdict.headline, " ".join(verdict.evidence), *found, *verdict.cautions]
