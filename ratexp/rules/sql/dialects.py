"""The pieces of SQL that engines spell differently. sqlglot quotes the names and texts, and casts."""

from __future__ import annotations

import re
import sqlite3
from collections.abc import Iterable, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import cache

from sqlglot import exp
from sqlglot.dialects import DuckDB, MySQL

from ratexp.errors import InputError
from ratexp.tables.text import listing, show_number

ENGINES = ("sqlite", "postgres", "duckdb", "mysql", "spark", "bigquery", "snowflake")

_SORTED_AND_JOINED = {
    "sqlite": "(SELECT GROUP_CONCAT(_p, '') FROM (SELECT '' AS _p UNION ALL SELECT {} ORDER BY 1))",
    "postgres": "(SELECT STRING_AGG(_p, '' ORDER BY _p) FROM UNNEST(ARRAY[{}]) AS _p)",
    "duckdb": "ARRAY_TO_STRING(LIST_SORT([{}]), '')",
    "mysql": "(SELECT GROUP_CONCAT(_p ORDER BY _p SEPARATOR '') "
    "FROM JSON_TABLE(JSON_ARRAY({}), '$[*]' COLUMNS (_p VARCHAR(20) PATH '$')) AS _parts)",
    "spark": "ARRAY_JOIN(SORT_ARRAY(ARRAY({})), '')",
    "bigquery": "(SELECT STRING_AGG(_p, '' ORDER BY _p) FROM UNNEST([{}]) AS _p)",
    "snowflake": "ARRAY_TO_STRING(ARRAY_SORT(ARRAY_CONSTRUCT({})), '')",
}
_CONTAINS = {  # a text, and a regular expression
    "postgres": "({} ~ {})",
    "duckdb": "REGEXP_MATCHES({}, {})",
    "mysql": "REGEXP_LIKE({}, {}, 'c')",
    "spark": "({} RLIKE {})",
    "bigquery": "REGEXP_CONTAINS({}, {})",
    "snowflake": "(REGEXP_INSTR({}, {}) > 0)",
}
_TYPE_NAMES = {  # the others have TYPEOF
    "postgres": "CAST(PG_TYPEOF({}) AS TEXT)",
    "mysql": "IF(CHARSET({}) = 'binary', 'other', 'text')",
    "snowflake": "TYPEOF(TO_VARIANT({}))",
}
_TYPES = {"text": ("text", "varc", "char", "stri", "enum"), "boolean": ("bool",)}  # how their names begin
_NUMBER = "^ *[-+]?([0-9]+[.]?[0-9]*|[.][0-9]+)([eE][-+]?[0-9]+)? *$"
_EXACT_DIGITS = 15  # a decimal with no more than these becomes the same float in every engine


@dataclass(frozen=True)
class Dialect:
    """Writes for one of the ENGINES. Every method takes and gives SQL, unless it says otherwise."""

    engine: str

    def __post_init__(self) -> None:
        if self.engine not in ENGINES:
            raise InputError(f"There is no dialect {self.engine!r}. Choose one of {listing(ENGINES)}.")

    def name(self, name: str) -> str:
        """Any text as the name of a column or a table."""
        identifier = exp.to_identifier(_checked(name), quoted=True)
        if self.engine != "sqlite":
            return identifier.sql(self.engine)
        # SQLite takes an unknown "name" for a string. An unknown name or `name` is an error.
        return name if _needs_no_quotes(name) else identifier.sql("mysql")

    def check_distinct(self, name: str, names: Sequence[str]) -> None:
        """Refuse a column's name if the engine takes it for another of its table's `names`."""
        alike = [other for other in names if other.lower() == name.lower()]
        if len(alike) > 1 and self.engine not in ("postgres", "snowflake"):
            raise InputError(
                f"To {self.engine}, the columns {listing(alike)} have one name. Rename one, and fit again."
            )

    def text(self, text: str) -> str:
        """Any text as a literal."""
        literal = exp.Literal.string(_checked(text)).sql(self.engine)
        if self.engine == "spark":  # it would fill in ${variables}
            return literal.replace("${", "$\\{")
        return literal

    def texts(self, texts: Iterable[str]) -> str:
        """Any texts as a list of different literals."""
        return ", ".join(map(self.text, dict.fromkeys(texts)))

    def number(self, value: float) -> str:
        """A float as a literal."""
        literal = show_number(value)
        is_long = len(literal.replace(".", "").lstrip("-0")) > _EXACT_DIGITS and "e" not in literal
        return f"{literal}e0" if is_long else literal

    def cast(self, value: str, to: str) -> str:
        """`to` is sqlglot's name of a type."""
        if (self.engine, to) == ("sqlite", "double"):  # sqlglot's REAL has only 32 bits in other engines
            return f"CAST({value} AS DOUBLE PRECISION)"
        return exp.cast(exp.var(value), to).sql(self.engine)

    def instant(self, value: str, is_zoned: bool) -> str:
        """A date, a datetime or the ISO 8601 text of one, as a point in time."""
        if self.engine == "sqlite":  # a cast would keep the year alone
            return f"DATETIME({value})"
        if self.engine == "mysql":  # its cast would round to whole seconds, and it ignores a Z
            return f"TIMESTAMP(REPLACE({value}, 'Z', '+00:00'))"
        return self.cast(value, "timestamptz" if is_zoned else "timestamp")

    def has_type(self, value: str, kind: str) -> str:
        """The test that the engine holds a value as "text", or as "boolean"."""
        name = _TYPE_NAMES.get(self.engine, "TYPEOF({})").format(value)
        return f"LOWER(SUBSTR({name}, 1, 4)) IN ({self.texts(_TYPES[kind])})"

    def is_number(self, value: str) -> str:
        """The test that all of a value is a plain number."""
        if self.engine == "sqlite":  # the comparison converts a text only if it is one
            return f"(CAST({value} AS NUMERIC) = {value})"
        expression = _NUMBER + ("|^(NaN|-?Infinity)$" if self.engine == "spark" else "")
        return _CONTAINS[self.engine].format(self.cast(value, "text"), self.text(expression))

    def contains(self, text: str, patterns: Iterable[str]) -> str:
        """The test that a text has any of these patterns, which are no SQL.

        A pattern has characters, classes such as [0-9] and [^a], * for any run, and ^ and $ for the ends.
        """
        if self.engine != "sqlite":
            expression = "|".join(re.sub(r"\*(?!])", ".*", pattern) for pattern in patterns)
            return _CONTAINS[self.engine].format(text, self.text(expression))
        globs = [f"*{pattern}*".removeprefix("*^").removesuffix("$*") for pattern in patterns]
        return f"({' OR '.join(f'{text} GLOB {self.text(glob)}' for glob in globs)})"

    def without_last(self, text: str, character: str) -> str:
        """A text less every such character at its end."""
        trimmed = exp.Trim(this=exp.var(text), expression=exp.Literal.string(character), position="TRAILING")
        return trimmed.sql(self.engine)

    def exactly(self, text: str) -> str:
        """A text that equals only itself. MySQL would ignore its case, accents and last spaces."""
        return f"CAST({text} AS BINARY)" if self.engine == "mysql" else text

    def without_nan(self, number: str) -> str:
        """A number that is NULL in place of NaN, which most engines put above all numbers."""
        if self.engine in ("sqlite", "mysql"):  # they store none
            return number
        if self.engine == "bigquery":
            return f"IF(IS_NAN({number}), NULL, {number})"
        return f"NULLIF({number}, {self.cast(self.text('NaN'), 'double')})"

    def joined(self, text: str, more: str) -> str:
        """Two texts as one, which is NULL if either is."""
        return f"CONCAT({text}, {more})" if self.engine == "mysql" else f"{text} || {more}"

    def sorted_and_joined(self, texts: Sequence[str]) -> str:
        """Short texts of digits, none of them NULL, as one text in rising order."""
        between = "\n  UNION ALL SELECT " if self.engine == "sqlite" else ",\n  "
        return _SORTED_AND_JOINED[self.engine].format(between.join(texts))

    def with_query(self, name: str, query: str) -> str:
        """A WITH clause whose columns are computed once for each row, however often they are used."""
        if self.engine == "mysql":  # any limit keeps it from merging the query into the next
            query += f"\nLIMIT {2**64 - 1}"
        once = "MATERIALIZED " if self.engine in ("sqlite", "postgres") else ""
        return f"WITH {name} AS {once}(\n{query}\n)"


def _checked(text: str) -> str:
    if "\0" in text:
        raise InputError(
            f"SQL cannot hold the zero byte in {listing([text])}. Remove it, and fit the rules again."
        )
    return text


@cache
def _needs_no_quotes(name: str) -> bool:
    """Whether a name is in plain lower case, and no keyword to SQLite or to an engine given SQLite's SQL."""
    reserved = DuckDB.Generator.RESERVED_KEYWORDS | MySQL.Generator.RESERVED_KEYWORDS
    if not re.fullmatch(r"[a-z][a-z0-9_]*", name) or name in reserved:
        return False
    with closing(sqlite3.connect(":memory:")) as database:
        try:
            return database.execute(f'SELECT {name} FROM (SELECT 7 AS "{name}")').fetchone() == (7,)
        except sqlite3.OperationalError:
            return False
