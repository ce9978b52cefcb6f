"""`--where`: comparisons of columns with values. The text is parsed, and never run."""

import ast
import operator
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

import pandas as pd

from bidsnet.errors import UsageError
from bidsnet.util.text import suggest

MOST_CHARACTERS = 100_000
_FORM = "Write it as 'sex == \"M\" and age < 18', with backticks around a name that has spaces."
_ORDERINGS = {ast.Lt: operator.lt, ast.LtE: operator.le, ast.Gt: operator.gt, ast.GtE: operator.ge}
_EQUALITIES = (ast.Eq, ast.NotEq, ast.In, ast.NotIn)
# A string, which stays; a name in backticks; or a name with a table or a session.
_WORDS = re.compile(r"""("[^"]*"|'[^']*')|`([^`]+)`|(?<![\w.])([^\W\d]\w*(?:\.\w+)*(?:@[\w-]+)?)""")
_KEYWORDS = ("and", "or", "not", "in")


class RowValues(Protocol):
    """The columns that a clause reads, by name. A series has a value for each row, or NaN."""

    def is_numeric(self, name: str) -> bool:
        """Tell whether the column holds numbers."""

    def numbers(self, name: str) -> pd.Series:
        """Return the column as numbers."""

    def keys(self, name: str) -> pd.Series:
        """Return the column as the keys of `key_of`."""

    def known_keys(self, name: str) -> set[str]:
        """Return every key that the column holds."""

    def key_of(self, text: str) -> str | None:
        """Return a key that is equal for all spellings of one value; None for a missing value."""


@dataclass(frozen=True)
class Clause:
    """One of the conditions that `and` joins."""

    text: str
    node: ast.expr
    names: dict[str, str]
    """The column that each placeholder in `node` stands for."""
    option: str
    """The flag that it was given to."""

    def __str__(self) -> str:
        return f"{self.option} {self.text}"

    @property
    def columns(self) -> list[str]:
        """The names of the columns that the clause reads."""
        return [self.names[node.id] for node in ast.walk(self.node) if isinstance(node, ast.Name)]

    def holds(self, columns: RowValues) -> pd.Series:
        """Test each row: true, false, or NA where a missing value leaves it open."""
        return self._evaluate(self.node, columns)

    def _evaluate(self, node: ast.expr, columns: RowValues) -> pd.Series:
        if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.Not):
            return ~self._evaluate(node.operand, columns)
        join: Callable[[Any, Any], Any] = operator.and_
        if isinstance(node, ast.BoolOp):
            parts = [self._evaluate(part, columns) for part in node.values]
            join = operator.or_ if isinstance(node.op, ast.Or) else join
        elif isinstance(node, ast.Compare):
            sides = zip([node.left, *node.comparators], node.ops, node.comparators, strict=False)
            parts = [self._compare(*comparison, columns) for comparison in sides]
        else:
            raise self._refusal("is not a comparison")
        while len(parts) > 1:
            parts.append(join(parts.pop(), parts.pop()))
        return parts[0]

    def _compare(
        self, left: ast.expr, how: ast.cmpop, right: ast.expr, columns: RowValues
    ) -> pd.Series:
        names = [self.names[side.id] for side in (left, right) if isinstance(side, ast.Name)]
        if not names or type(how) not in (*_ORDERINGS, *_EQUALITIES):
            raise self._refusal("has to compare a column by ==, !=, <, <=, >, >=, in or not in")
        if isinstance(how, _EQUALITIES):
            other = right if isinstance(left, ast.Name) else left
            is_equal = self._test_equality(names, other, columns)
            return is_equal if isinstance(how, ast.Eq | ast.In) else ~is_equal
        sides = [self._read_numbers(side, columns) for side in (left, right)]
        return _mask_missing(_ORDERINGS[type(how)](*sides), sides[0] + sides[1])

    def _test_equality(self, names: list[str], other: ast.expr, columns: RowValues) -> pd.Series:
        read = columns.numbers if all(map(columns.is_numeric, names)) else columns.keys
        values = read(names[0])
        if len(names) > 1:
            others = read(names[1])
            return _mask_missing(values == others, values.where(others.notna()))
        items = other.elts if isinstance(other, ast.List | ast.Tuple | ast.Set) else [other]
        keys = [columns.key_of(str(self._read_literal(item))) for item in items]
        wanted: list[Any] = [key for key in keys if key is not None]
        if columns.is_numeric(names[0]):
            wanted = [self._as_number(key) for key in wanted]
        else:
            known = columns.known_keys(names[0])
            if unknown := set(wanted) - known:
                hint = suggest(min(unknown), sorted(known))
                raise UsageError(f"{self}: nobody has that value of {names[0]}. {hint}")
        if None in keys:
            return (values.isin(wanted) | values.isna()).astype("boolean")
        return _mask_missing(values.isin(wanted), values)

    def _read_numbers(self, node: ast.expr, columns: RowValues) -> Any:
        if not isinstance(node, ast.Name):
            return self._as_number(self._read_literal(node))
        if not columns.is_numeric(name := self.names[node.id]):
            raise UsageError(f"{self}: {name} holds text, so use ==, != or in.")
        return columns.numbers(name)

    def _as_number(self, value: Any) -> float:
        try:
            return float(value)
        except ValueError:
            raise self._refusal(f"compares numbers with {value!r}") from None

    def _read_literal(self, node: ast.expr) -> Any:
        if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.USub):
            return -self._as_number(self._read_literal(node.operand))
        if isinstance(node, ast.Constant) and isinstance(node.value, str | int | float):
            return node.value
        raise self._refusal("may hold only columns, numbers and quoted text")

    def _refusal(self, fault: str) -> UsageError:
        return UsageError(f"{self} {fault}. {_FORM}")


def parse_where(text: str, option: str = "--where") -> list[Clause]:
    """Split the text of an option such as `--where` into the clauses that `and` joins.

    Column names need not be valid Python, so placeholders stand in for them while it is parsed.
    """
    if len(text) > MOST_CHARACTERS:
        raise UsageError(f"{option} takes at most {MOST_CHARACTERS} characters. Use a column.")
    names: dict[str, str] = {}
    typed: dict[str, str] = {}

    def placeholder(match: re.Match[str]) -> str:
        word = match[0]
        quoted_text, in_backticks, bare_name = match.groups()
        if quoted_text:
            return quoted_text
        if word.casefold() in _KEYWORDS:
            return word.casefold()
        if word.casefold() in ("true", "false"):
            return repr(word)
        name = f"column{len(names)}_"
        names[name] = in_backticks or bare_name
        typed[name] = word
        return name

    source = _WORDS.sub(placeholder, " ".join(text.splitlines()).strip())
    try:
        tree = ast.parse(source, mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        raise UsageError(f"{option} {text} cannot be read. {_FORM}") from None
    nodes = tree.values if isinstance(tree, ast.BoolOp) and isinstance(tree.op, ast.And) else [tree]
    clauses = []
    for node in nodes:
        segment = ast.get_source_segment(source, node) or ""
        shown = re.sub(r"column\d+_", lambda match: typed.get(match[0], match[0]), segment)
        clauses.append(Clause(shown, node, names, option))
    return clauses


def _mask_missing(truth: pd.Series, values: pd.Series) -> pd.Series:
    return truth.astype("boolean").where(values.notna())
