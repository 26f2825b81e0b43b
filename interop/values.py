"""Expected values, the Arrow data of any reader, and their comparison.

Both sides become plain Python values in the stored type: dates in days,
timestamps in microseconds, decimals exact, and structs and map entries as lists.
"""

import json
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path
from typing import NotRequired, Self, TypedDict

import pyarrow as pa

type Value = None | bool | int | float | str | bytes | Decimal | list[Value]
type Json = None | bool | int | str | list[Json]
type Columns = dict[str, list[Value]]

MICROS = 1_000_000


class Field(TypedDict):
    """A column or a child of one, in cowseg's exact type."""

    name: str
    kind: str
    per_second: NotRequired[int]
    zone: NotRequired[str]
    precision: NotRequired[int]
    scale: NotRequired[int]
    fields: NotRequired[list["Field"]]


class MismatchError(Exception):
    """A reader did not give what cowseg wrote."""


WIDENED = {
    "uint8": pa.int16(),
    "uint16": pa.int32(),
    "uint32": pa.int64(),
    "uint64": pa.decimal128(20, 0),
    "time": pa.int64(),
    "date": pa.date32(),
}


def stored_type(field: Field) -> pa.DataType:
    """Return the type that docs/other-engines.md promises, with every child nullable."""
    children = field.get("fields", [])
    match field["kind"]:
        case "list":
            return pa.list_(stored_type(children[0]))
        case "map":
            return pa.map_(*map(stored_type, children[0]["fields"]))
        case "struct":
            return pa.struct(
                [(child["name"], stored_type(child)) for child in children]
            )
        case "decimal":
            return pa.decimal128(field["precision"], field.get("scale", 0))
        case "timestamp" if field["per_second"] > MICROS:
            return pa.int64()
        case "timestamp":
            return pa.timestamp("us", "UTC" if "zone" in field else None)
        case kind:
            return WIDENED.get(kind) or pa.type_for_alias(kind)


def nullable(kind: pa.DataType) -> pa.DataType:
    """Return a type with every child nullable."""
    if pa.types.is_map(kind):
        return pa.map_(nullable(kind.key_type), nullable(kind.item_type))
    if pa.types.is_list(kind):
        return pa.list_(nullable(kind.value_type))
    if pa.types.is_struct(kind):
        return pa.struct([(child.name, nullable(child.type)) for child in kind])
    return kind


def stored_value(field: Field, value: Json) -> Value:
    """Decode a value that expected.go wrote."""
    match field["kind"], value:
        case _, list(items):
            children = field["fields"]
            return [
                stored_value(children[i % len(children)], item)
                for i, item in enumerate(items)
            ]
        case "float32" | "float64", str(text):
            return float(text)
        case "string", str(text):
            return bytes.fromhex(text).decode()
        case "binary", str(text):
            return bytes.fromhex(text)
        case "decimal" | "uint64", int(unscaled):
            return Decimal(f"{unscaled}e-{field.get('scale', 0)}")
        case "timestamp", int(ticks):
            return ticks * max(MICROS // field["per_second"], 1)
    return value


def plain(array: pa.Array) -> list[Value]:
    """Return the values of an array, whichever of Arrow's layouts it has."""
    kind = array.type
    if pa.types.is_struct(kind):
        values = [list(row) for row in zip(*map(plain, array.flatten()), strict=True)]
    elif pa.types.is_nested(kind):
        items, offsets = plain(array.values), array.offsets.to_pylist()
        values = [items[offsets[i] : offsets[i + 1]] for i in range(len(array))]
    elif pa.types.is_timestamp(kind):
        return array.cast(pa.timestamp("us", kind.tz)).cast(pa.int64()).to_pylist()
    elif pa.types.is_date32(kind):
        return array.cast(pa.int32()).to_pylist()
    else:
        return array.to_pylist()
    return [
        value if valid else None
        for value, valid in zip(values, array.is_valid().to_pylist(), strict=True)
    ]


def columns_of(table: pa.Table) -> Columns:
    """Return the values of a table."""
    return {
        name: [value for chunk in table[name].chunks for value in plain(chunk)]
        for name in table.column_names
    }


@dataclass
class Expected:
    """The rows that a file or a version of a table must hold."""

    fields: list[Field]
    columns: Columns

    @classmethod
    def load(cls, path: Path) -> Self:
        """Read a file that expected.go wrote."""
        data = json.loads(path.read_text(encoding="utf-8"))
        fields: list[Field] = data["fields"]
        return cls(
            fields,
            {
                f["name"]: [stored_value(f, row[c]) for row in data["rows"]]
                for c, f in enumerate(fields)
            },
        )

    def check_types(self, what: str, schema: pa.Schema) -> None:
        """Raise unless each column has its stored type."""
        for field in self.fields:
            got, want = nullable(schema.field(field["name"]).type), stored_type(field)
            if got != want:
                raise MismatchError(
                    f"{what}: column {field['name']} is {got}, not {want}"
                )

    def check(self, what: str, got: Columns, *, ordered: bool = True) -> None:
        """Raise at the first difference. Values compare by repr, so NaN equals NaN and -0.0 is not 0.0."""
        want = self.columns
        if list(got) != list(want):
            raise MismatchError(
                f"{what}: the columns are {list(got)}, not {list(want)}"
            )
        if not ordered:
            got, want = in_some_order(got), in_some_order(want)
        for name, values in want.items():
            if len(got[name]) != len(values):
                raise MismatchError(f"{what}: {len(got[name])} rows, not {len(values)}")
            if repr(got[name]) != repr(values):
                row = next(
                    i
                    for i, value in enumerate(values)
                    if repr(value) != repr(got[name][i])
                )
                raise MismatchError(
                    f"{what}: {name} of row {row} is {got[name][row]!r:.200}, not {values[row]!r:.200}"
                )


def first_change(folder: Path, oldest: int) -> int:
    """Return the first version whose changes are expected of a table that is readable since oldest."""
    since = folder / "changes-since.txt"
    return 1 + (int(since.read_text(encoding="utf-8")) if since.exists() else oldest)


def in_some_order(columns: Columns) -> Columns:
    """Return the same rows in an order that depends only on their values."""
    rows = sorted(zip(*columns.values(), strict=True), key=repr)
    return {name: [row[c] for row in rows] for c, name in enumerate(columns)}
