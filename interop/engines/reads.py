"""What every SQL engine is asked about the interop tables, and what it must answer."""

import json
import math
import os
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from decimal import Decimal
from itertools import compress
from pathlib import Path

from values import Columns, Expected, Field, MismatchError, Value

# The values that a filter is made from. Nested ones have no order.
type Scalar = bool | int | float | str | bytes | Decimal

ID = Field(name="id", kind="int64")
COUNT = Field(name="n", kind="int64")


class Engine(ABC):
    """An engine that reads Delta tables, and its dialect of SQL."""

    name: str
    quote = '"'
    nan_is_greatest = True
    reads_format_1 = False

    @abstractmethod
    def open(self, table: Path, version: int) -> str:
        """Return what to put after FROM to read one version of a table."""

    def open_changes(self, table: Path, first: int, last: int) -> str:
        """Return what to put after FROM to read the changes of the versions first to last."""
        raise NotImplementedError(f"{self.name} has no change feed")

    @abstractmethod
    def query(self, sql: str, fields: Sequence[Field]) -> Columns:
        """Return the result of a query, whose columns should be these fields."""

    @abstractmethod
    def literal(self, field: Field, value: Scalar) -> str:
        """Return SQL for a value of a column."""

    def as_seen(self, expected: Expected) -> Expected:
        """Return the rows as this engine gives them when it is right."""
        return expected


def versions(folder: Path) -> list[int]:
    """Return the versions that cowseg can still read."""
    names = (path.stem for path in folder.glob("version-*.json"))
    return sorted(int(name.removeprefix("version-")) for name in names)


def actions(folder: Path, version: int, kind: str) -> list[str]:
    """Return the actions of one kind in a commit, as JSON."""
    commit = folder / "table" / "_delta_log" / f"{version:020}.json"
    lines = commit.read_text(encoding="utf-8").splitlines()
    return [line for line in lines if kind in json.loads(line)]


def format_2_versions(folder: Path) -> list[int]:
    """Return the readable versions since the table was made in format 2, or upgraded to it."""
    readable = versions(folder)
    if not (folder / "table" / "_delta_log" / f"{0:020}.json").exists():
        return readable  # only in format 2 are commits removed
    for version in range(readable[-1] + 1):
        if any('"invariants"' in line for line in actions(folder, version, "protocol")):
            return [each for each in readable if each >= version]
    return []


def check_version(engine: Engine, folder: Path, version: int) -> None:
    """Compare the rows of a version, their count, and a filter on the key."""
    what = f"{engine.name}, {folder.name}, version {version}"
    expected = engine.as_seen(Expected.load(folder / f"version-{version}.json"))
    relation = engine.open(folder / "table", version)
    expected.check(
        what, engine.query(f"SELECT * FROM {relation}", expected.fields), ordered=False
    )

    # An engine may answer a bare count from the log, and open no file.
    ids = sorted(value for value in expected.columns["id"] if isinstance(value, int))
    (count,) = engine.query(f"SELECT count(*) AS n FROM {relation}", [COUNT])["n"]
    if count != len(ids):
        raise MismatchError(f"{what}: a count of {count}, not {len(ids)}")
    if ids:
        bound = ids[len(ids) * 2 // 3]
        matching: list[Value] = [value for value in ids if value >= bound]
        check_filter(engine, what, relation, f"id >= {bound}", matching)


def check_changes(engine: Engine, folder: Path, first: int, last: int) -> int:
    """Compare the change feed of the versions first to last, and return the number of its records."""
    whole = engine.as_seen(Expected.load(folder / "changes.json"))
    wanted = [
        version in range(first, last + 1)
        for version in whole.columns["_commit_version"]
    ]
    columns = {
        name: list(compress(values, wanted)) for name, values in whole.columns.items()
    }

    names = ", ".join(engine.quote + name + engine.quote for name in columns)
    relation = engine.open_changes(folder / "table", first, last)
    Expected(whole.fields, columns).check(
        f"{engine.name}, {folder.name}, changes {first} to {last}",
        engine.query(f"SELECT {names} FROM {relation}", whole.fields),
        ordered=False,
    )
    return sum(wanted)


def check_filter(
    engine: Engine, what: str, relation: str, condition: str, ids: list[Value]
) -> None:
    """Raise unless a condition selects just the rows with these ids."""
    got = engine.query(f"SELECT id FROM {relation} WHERE {condition}", [ID])["id"]
    if sorted(got, key=repr) != sorted(ids, key=repr):
        raise MismatchError(
            f"{what}: wrong rows where {condition:.200}: {len(got)} came, {len(ids)} match"
        )


def check_bounds(engine: Engine, folder: Path, version: int) -> int:
    """Filter each column at its least and greatest value, and return the number of filters.

    These are the rows that an engine loses if a bound in the log or in a file is too tight.
    """
    what = f"{engine.name}, {folder.name}, version {version}"
    expected = engine.as_seen(Expected.load(folder / f"version-{version}.json"))
    relation = engine.open(folder / "table", version)
    filters = 0
    for field in expected.fields:
        values = expected.columns[field["name"]]
        for condition, matches in edge_filters(engine, field, values):
            ids = list(compress(expected.columns["id"], matches))
            check_filter(engine, what, relation, condition, ids)
            filters += 1
    return filters


def edge_filters(
    engine: Engine, field: Field, values: list[Value]
) -> Iterator[tuple[str, list[bool]]]:
    """Yield conditions on one flat column, each with whether each of its values meets it."""
    column = engine.quote + field["name"] + engine.quote
    ordered = [value for value in values if value is not None and not is_nan(value)]
    least = min(ordered)
    greatest = max(ordered)
    yield f"{column} IS NULL", [value is None for value in values]
    yield (
        f"{column} <= {engine.literal(field, least)}",
        [value == least for value in values],
    )
    yield (
        f"{column} >= {engine.literal(field, greatest)}",
        [
            value == greatest or (engine.nan_is_greatest and is_nan(value))
            for value in values
        ],
    )


def is_nan(value: Value) -> bool:
    """Report whether a value is a floating-point NaN."""
    return isinstance(value, float) and math.isnan(value)


def check_tables(engine: Engine, arguments: Sequence[str]) -> list[Path]:
    """Check the tables that a command line names, and return their folders.

    The arguments are the folder that `go run ./interop -calendar` filled, and then the
    names of some of its tables, or none for all.
    """
    root = Path(arguments[0]) / "tables"
    folders = [root / name for name in arguments[1:]] or sorted(root.iterdir())
    checked = 0
    for folder in folders:
        readable = (
            versions(folder) if engine.reads_format_1 else format_2_versions(folder)
        )
        if folder.name.startswith("life-"):
            # Each version after the first load is another kind of change.
            readable = [version for version in readable if version > 1]
        elif readable and not os.environ.get("EVERY_VERSION"):
            # The middle of a table's life is when it has the most deletion vectors.
            readable = sorted({readable[len(readable) // 2 - 1], readable[-1]})
        for version in readable:
            check_version(engine, folder, version)
        checked += len(readable)
        print(f"{folder.name}: versions {readable}")
    if not checked:
        raise MismatchError(f"{engine.name} had no version to read in {root}")
    print(f"{checked} versions equal in {engine.name}")

    if root / "flat" in folders:
        # Version 2 has every flat type in two files, of which one has a deletion vector.
        filters = check_bounds(engine, root / "flat", 2)
        print(f"{filters} filters at the bounds of columns equal in {engine.name}")
    return folders
