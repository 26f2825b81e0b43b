"""Load Parquet and Arrow files with cowseg, and compare the rows with pyarrow's.

usage: compare_parquet.py SCRATCH [FILE.parquet ...]

Beside the files named, it writes one table of many types in several ways.
"""

import datetime as dt
import subprocess
import sys
from decimal import Decimal
from pathlib import Path

import duckdb
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
from pyarrow import feather

MOMENT = dt.datetime.fromisoformat("2024-01-31 10:00:00.123")
COLUMNS: dict[str, tuple[pa.DataType, list[object]]] = {
    "bool": (pa.bool_(), [True, False]),
    "int8": (pa.int8(), [-128, 127]),
    "uint16": (pa.uint16(), [0, 65535]),
    "uint32": (pa.uint32(), [1, 2**32 - 1]),
    "uint64": (pa.uint64(), [2, 2**64 - 1]),
    "float": (pa.float32(), [-0.0, float("nan")]),
    "small": (pa.decimal128(5, 2), [Decimal("-1.25"), Decimal("999.99")]),
    "large": (pa.decimal128(38, 0), [Decimal(1 - 10**38), Decimal(7)]),
    "date": (pa.date32(), [dt.date(1, 1, 1), dt.date(9999, 12, 31)]),
    "time": (pa.time64("us"), [dt.time(0), dt.time(23, 59, 59, 999999)]),
    "moment": (pa.timestamp("ms"), [MOMENT, MOMENT.replace(year=9999)]),
    "text": (pa.string(), ["", "longer than twelve bytes: é"]),
    "bytes": (pa.binary(), [b"\xff\x00", b""]),
    "lists": (pa.list_(pa.list_(pa.string())), [[["a", None], [], None], []]),
    "map": (pa.map_(pa.string(), pa.int32()), [[("k", None), ("l", 1)], []]),
    "struct": (
        pa.struct([("a", pa.list_(pa.bool_())), ("b", pa.int16())]),
        [{"a": [True], "b": None}, {"a": None, "b": -1}],
    ),
}


def write_samples(folder: Path) -> list[Path]:
    table = pa.table(
        {name: pa.array([a, None, b] * 200, t) for name, (t, (a, b)) in COLUMNS.items()}
    )
    pq.write_table(
        table, folder / "gzip.parquet", compression="gzip", row_group_size=250
    )
    pq.write_table(
        table,
        folder / "v2.parquet",
        data_page_version="2.0",
        use_dictionary=False,
        data_page_size=64,
        write_batch_size=7,
        compression="brotli",
        store_decimal_as_integer=True,
    )
    pq.write_table(
        table, folder / "int96.parquet", use_deprecated_int96_timestamps=True
    )
    pq.write_table(table.slice(0, 0), folder / "empty.parquet")
    feather.write_feather(table, folder / "lz4.arrow", chunksize=250)
    frame = pl.DataFrame(table)
    frame.write_parquet(folder / "polars.parquet")
    frame.write_ipc(folder / "polars.arrow", compression="zstd")
    duckdb.from_arrow(table).write_parquet(str(folder / "duckdb.parquet"))
    return sorted(folder.iterdir())


def compare(path: Path, table: Path) -> bool:
    subprocess.run(
        ["cowseg", "load", table, path], check=True, stdout=subprocess.DEVNULL
    )
    stream = subprocess.check_output(["cowseg", "scan", table, "--format", "arrow"])
    got = pa.ipc.open_stream(stream).read_all()
    got.validate(full=True)
    if path.suffix == ".arrow":
        want = pa.ipc.open_file(path).read_all()
    else:
        want = pq.read_table(path, coerce_int96_timestamp_unit="us")
    # As text, so that NaN equals NaN and -0.0 differs from 0.0.
    return repr(got.to_pylist()) == repr(want.to_pylist())


def main() -> None:
    scratch = Path(sys.argv[1])
    paths = write_samples(scratch) + [Path(name) for name in sys.argv[2:]]
    wrong = [str(p) for i, p in enumerate(paths) if not compare(p, scratch / str(i))]
    if wrong:
        sys.exit(f"other rows than pyarrow's: {wrong}")


if __name__ == "__main__":
    main()
