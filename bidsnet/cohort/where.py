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
    """Each method gives a value for each row, NaN where it is missing."""

    def is_numeric(self, name: str) -> bool: ...
    def numbers(self, name: str) -> pd.Series: ...
    def keys(self, name: str) -> pd.Series: ...
    def known_keys(self, name: str) -> set[str]: ...
    def key_of(self, text: str) -> str | None:
        """Equal for the spellings of one value; None for a missing one."""


@dataclass(frozen=True)
class Clause:
    """One of the conditions that `and` joins."""

    text: str
    node: ast.expr
    names: dict[str, str]
    """The column that each placeholder in `node` stands for."""

    @property
    def columns(self) -> list[str]:
        return [self.names[n.id] for n in ast.walk(self.node) if isinstance(n, ast.Name)]

    def holds(self, columns: RowValues) -> pd.Series:
        """For each row: true, false, or NA where a missing value leaves it open."""
        return self._truth(self.node, columns)

    def _truth(self, node: ast.expr, columns: RowValues) -> pd.Series:
        if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.Not):
            return ~self._truth(node.operand, columns)
        join: Callable[[Any, Any], Any] = operator.and_
        if isinstance(node, ast.BoolOp):
            parts = [self._truth(part, columns) for part in node.values]
            join = operator.or_ if isinstance(node.op, ast.Or) else join
        elif isinstance(node, ast.Compare):
            sides = zip([node.left, *node.comparators], node.ops, node.comparators, strict=False)
            parts = [self._compared(*comparison, columns) for comparison in sides]
        else:
            raise self._refusal("is not a comparison")
        while len(parts) > 1:
            parts.append(join(parts.pop(), parts.pop()))
        return parts[0]

    def _compared(
        self, left: ast.expr, how: ast.cmpop, right: ast.expr, columns: RowValues
    ) -> pd.Series:
        names = [self.names[side.id] for side in (left, right) if isinstance(side, ast.Name)]
        if not names or type(how) not in (*_ORDERINGS, *_EQUALITIES):
            raise self._refusal("has to compare a column by ==, !=, <, <=, >, >=, in or not in")
        if isinstance(how, _EQUALITIES):
            is_equal = self._equal(names, right if isinstance(left, ast.Name) else left, columns)
            return is_equal if isinstance(how, ast.Eq | ast.In) else ~is_equal
        sides = [self._number(side, columns) for side in (left, right)]
        return _where_known(_ORDERINGS[type(how)](*sides), sides[0] + sides[1])

    def _equal(self, names: list[str], other: ast.expr, columns: RowValues) -> pd.Series:
        read = columns.numbers if all(map(columns.is_numeric, names)) else columns.keys
        values = read(names[0])
        if len(names) > 1:
            return _where_known(values == read(names[1]), values.where(read(names[1]).notna()))
        items = other.elts if isinstance(other, ast.List | ast.Tuple | ast.Set) else [other]
        keys = [columns.key_of(str(self._literal(item))) for item in items]
        wanted: list[Any] = [key for key in keys if key is not None]
        if columns.is_numeric(names[0]):
            wanted = [self._as_number(key) for key in wanted]
        elif unknown := set(wanted) - (known := columns.known_keys(names[0])):
            hint = suggest(min(unknown), sorted(known))
            raise UsageError(f"--where {self.text}: nobody has that value of {names[0]}. {hint}")
        if None in keys:
            return (values.isin(wanted) | values.isna()).astype("boolean")
        return _where_known(values.isin(wanted), values)

    def _number(self, node: ast.expr, columns: RowValues) -> Any:
        if not isinstance(node, ast.Name):
            return self._as_number(self._literal(node))
        if not columns.is_numeric(name := self.names[node.id]):
            raise UsageError(f"--where {self.text}: {name} holds text, so use ==, != or in.")
        return columns.numbers(name)

    def _as_number(self, value: Any) -> float:
        try:
            return float(value)
        except ValueError:
            raise self._refusal(f"compares numbers with {value!r}") from None

    def _literal(self, node: ast.expr) -> Any:
        if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.USub):
            return -self._as_number(self._literal(node.operand))
        if isinstance(node, ast.Constant) and isinstance(node.value, str | int | float):
            return node.value
        raise self._refusal("may hold only columns, numbers and quoted text")

    def _refusal(self, fault: str) -> UsageError:
        return UsageError(f"--where {self.text} {fault}. {_FORM}")


def parse_where(text: str) -> list[Clause]:
    if len(text) > MOST_CHARACTERS:
        raise UsageError(f"--where takes at most {MOST_CHARACTERS} characters. Use a column.")
    names: dict[str, str] = {}
    typed: dict[str, str] = {}

    def placeholder(match: re.Match[str]) -> str:
        if match[1] or match[0].casefold() in _KEYWORDS:
            return match[1] or match[0].casefold()
        if match[0].casefold() in ("true", "false"):
            return repr(match[0])
        name = f"column{len(names)}_"
        names[name], typed[name] = match[2] or match[3], match[0]
        return name

    source = _WORDS.sub(placeholder, " ".join(text.splitlines()).strip())
    try:
        tree = ast.parse(source, mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        raise UsageError(f"--where {text} cannot be read. {_FORM}") from None
    is_joined = isinstance(tree, ast.BoolOp) and isinstance(tree.op, ast.And)
    clauses = []
    for node in tree.values if is_joined and isinstance(tree, ast.BoolOp) else [tree]:
        segment = ast.get_source_segment(source, node) or ""
        shown = re.sub(r"column\d+_", lambda match: typed.get(match[0], match[0]), segment)
        clauses.append(Clause(shown, node, names))
    return clauses


def _where_known(truth: pd.Series, values: pd.Series) -> pd.Series:
    return truth.astype("boolean").where(values.notna())
