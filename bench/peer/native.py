"""Runs pyarrow, Polars, DuckDB, Lance and Vortex for the benchmark.

Each line of standard input is a request in JSON, answered by one line of
standard output. The only argument is the number of threads to use.
"""

import json
import os
import sys
import time
import traceback
from collections.abc import Callable
from typing import TypedDict

import duckdb
import lance
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import vortex
from lance.file import LanceFileReader, LanceFileWriter


class Column(TypedDict):
    encoding: str
    compress: bool


class Layout(TypedDict, total=False):
    codec: str
    row_group_rows: int
    columns: list[Column]


class Format(TypedDict):
    engine: str
    variant: str
    batch_rows: int


class LanceSettings(TypedDict):
    format: str
    index: bool


class Request(TypedDict, total=False):
    op: str
    engine: str
    input: str
    output: str
    query: str
    layout: Layout
    format: Format
    lance: LanceSettings


class Reply(TypedDict, total=False):
    error: str
    seconds: float
    rows: int
    text: str


def timed(work: Callable[[], object]) -> Reply:
    start = time.perf_counter()
    work()
    return {"seconds": time.perf_counter() - start}


def literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def write_stream(path: str, batches: pa.RecordBatchReader) -> None:
    with pa.ipc.new_stream(path, batches.schema) as out:
        for batch in batches:
            out.write_batch(batch)


def write_lance(path: str, rows: pa.Table, version: str) -> None:
    with LanceFileWriter(path, rows.schema, version=version) as writer:
        writer.write_batch(rows)


def write_vortex(path: str, rows: pa.Table, variant: str) -> None:
    options = vortex.io.VortexWriteOptions
    chosen = options.compact() if variant == "compact" else options.default()
    chosen.write(rows, path)


def read_format(path: str, how: Format) -> pa.Table:
    if how["engine"] == "Lance":
        return LanceFileReader(path).read_all(batch_size=how["batch_rows"]).to_table()
    return vortex.open(path, memory_map=True).to_arrow().read_all()


class Worker:
    """Has a method for each op. Engines convert the staged rows untimed, once."""

    def __init__(self, threads: int) -> None:
        pa.set_cpu_count(threads)
        self.threads = threads
        self.rows: pa.Table = pa.table({})
        self.frame: pl.DataFrame | None = None
        self.memory_db: duckdb.DuckDBPyConnection | None = None
        self.file_db: duckdb.DuckDBPyConnection | None = None
        self.lance_dataset: lance.LanceDataset | None = None

    def connect(self, path: str = ":memory:") -> duckdb.DuckDBPyConnection:
        db = duckdb.connect(
            path,
            config={
                "threads": self.threads,
                "preserve_insertion_order": False,
                "storage_compatibility_version": "latest",
                "autoinstall_known_extensions": False,
            },
        )
        db.execute("SET enable_progress_bar = false")
        return db

    def versions(self, _: Request) -> Reply:
        return {
            "text": f"pyarrow {pa.__version__}, Polars {pl.__version__}, "
            f"DuckDB {duckdb.__version__}, Lance {lance.__version__}, "
            f"Vortex {vortex.__version__}"
        }

    def stage(self, request: Request) -> Reply:
        with pa.OSFile(request["input"]) as source:
            self.rows = pa.ipc.open_stream(source).read_all()
        self.frame = self.memory_db = None
        return {}

    def polars_frame(self) -> pl.DataFrame:
        if self.frame is None:
            self.frame = pl.DataFrame(self.rows).rechunk()
        return self.frame

    def write(self, request: Request) -> Reply:
        writers = {
            "pyarrow": self.write_pyarrow,
            "Polars": self.write_polars,
            "DuckDB": self.write_duckdb,
        }
        return writers[request["engine"]](request["output"], request["layout"])

    def write_pyarrow(self, path: str, layout: Layout) -> Reply:
        self.rows = self.rows.combine_chunks()
        codec = layout["codec"]
        columns = dict(zip(self.rows.column_names, layout.get("columns", [])))
        dictionary = [
            n for n, c in columns.items() if c["encoding"] == "RLE_DICTIONARY"
        ]
        encodings = {
            n: c["encoding"] for n, c in columns.items() if n not in dictionary
        }
        codecs = {n: codec if c["compress"] else "none" for n, c in columns.items()}
        return timed(
            lambda: pq.write_table(
                self.rows,
                path,
                row_group_size=layout["row_group_rows"],
                compression=codecs or codec,
                use_dictionary=dictionary if columns else True,
                column_encoding=encodings or None,
                store_decimal_as_integer=True,
                write_batch_size=8192,
            )
        )

    def write_polars(self, path: str, layout: Layout) -> Reply:
        frame = self.polars_frame()
        zstd = layout["codec"] == "zstd"
        return timed(
            lambda: frame.write_parquet(
                path,
                compression="zstd" if zstd else "snappy",
                compression_level=1 if zstd else None,
                row_group_size=layout["row_group_rows"],
            )
        )

    def write_duckdb(self, path: str, layout: Layout) -> Reply:
        if self.memory_db is None:
            self.memory_db = self.connect()
            self.memory_db.from_arrow(self.rows).create("staged")
        db = self.memory_db
        options = [
            "FORMAT parquet",
            f"COMPRESSION {layout['codec']}",
            f"ROW_GROUP_SIZE {layout['row_group_rows']}",
            f"PARQUET_VERSION {'V2' if 'columns' in layout else 'V1'}",
            "WRITE_BLOOM_FILTER false",
        ]
        if layout["codec"] == "zstd":
            options.append("COMPRESSION_LEVEL 1")
        return timed(
            lambda: db.execute(f"COPY staged TO {literal(path)} ({', '.join(options)})")
        )

    def scan(self, request: Request) -> Reply:
        path = request["input"]
        start = time.perf_counter()
        if request["engine"] == "Polars":
            rows = pl.read_parquet(path)
        else:
            rows = pq.ParquetFile(path, memory_map=True).read(use_threads=False)
        return {"seconds": time.perf_counter() - start, "rows": len(rows)}

    def write_format(self, request: Request) -> Reply:
        """Writes the staged rows as one file of Lance or Vortex."""
        how = request["format"]
        self.rows = self.rows.combine_chunks()
        rows = pa.Table.from_batches(self.rows.to_batches(how["batch_rows"]))
        write = write_lance if how["engine"] == "Lance" else write_vortex
        return timed(lambda: write(request["output"], rows, how["variant"]))

    def scan_format(self, request: Request) -> Reply:
        start = time.perf_counter()
        rows = read_format(request["input"], request["format"])
        return {"seconds": time.perf_counter() - start, "rows": len(rows)}

    def export_format(self, request: Request) -> Reply:
        """Writes such a file's rows as an Arrow stream, in the staged rows' types."""
        rows = read_format(request["input"], request["format"])
        write_stream(request["output"], rows.cast(self.rows.schema).to_reader(8192))
        return {}

    def convert_csv(self, request: Request) -> Reply:
        with self.connect() as db:
            start = time.perf_counter()
            [(rows,)] = db.execute(
                f"COPY (FROM read_csv({literal(request['input'])})) TO {literal(request['output'])}"
                " (FORMAT parquet, COMPRESSION snappy, WRITE_BLOOM_FILTER false)"
            ).fetchall()
            with open(request["output"], "rb+") as written:
                os.fsync(written)
            return {"seconds": time.perf_counter() - start, "rows": rows}

    def open_database(self, request: Request) -> Reply:
        self.file_db = self.connect(request["output"])
        return {}

    def database(self) -> duckdb.DuckDBPyConnection:
        if self.file_db is None:
            raise RuntimeError("no database is open")
        return self.file_db

    def execute(self, request: Request) -> Reply:
        """Runs statements, in which the staged rows are the view "staged"."""
        db = self.database()
        if self.rows.num_columns:
            db.register("staged", self.rows)
        return timed(lambda: db.execute(request["query"]))

    def export(self, request: Request) -> Reply:
        """Writes a query's rows as an Arrow stream."""
        batches = self.database().sql(request["query"]).to_arrow_reader(8192)
        write_stream(request["output"], batches)
        return {}

    def close_database(self, _: Request) -> Reply:
        self.database().execute("PRAGMA disable_checkpoint_on_shutdown").close()
        self.file_db = None
        return {}

    def create_lance(self, request: Request) -> Reply:
        """Writes the staged rows as a new dataset, which stays open."""
        start = time.perf_counter()
        self.lance_dataset = lance.write_dataset(
            self.rows,
            request["output"],
            data_storage_version=request["lance"]["format"],
            enable_stable_row_ids=True,
            storage_options={"local_fsync": "true"},
        )
        return {"seconds": time.perf_counter() - start}

    def dataset(self) -> lance.LanceDataset:
        if self.lance_dataset is None:
            raise RuntimeError("no Lance dataset is open")
        return self.lance_dataset

    def merge_lance(self, request: Request) -> Reply:
        """Upserts the staged rows by their first column."""
        dataset = self.dataset()
        key = dataset.schema.names[0]
        if request["lance"]["index"] and not dataset.has_index:
            dataset.create_scalar_index(key, "BTREE")
        return timed(
            lambda: (
                dataset.merge_insert(key)
                .when_matched_update_all()
                .when_not_matched_insert_all()
                .conflict_retries(0)  # spares it keeping the input for a retry
                .execute(self.rows)
            )
        )

    def export_lance(self, request: Request) -> Reply:
        """Writes the dataset's rows as an Arrow stream."""
        write_stream(request["output"], self.dataset().scanner().to_reader())
        return {}

    def count_lance_changes(self, _: Request) -> Reply:
        """Counts the rows that the change feed gives, one version at a time."""
        dataset = self.dataset()
        rows = 0
        for version in range(1, dataset.version + 1):
            delta = dataset.checkout_version(version).delta(
                begin_version=version - 1, end_version=version
            )
            for feed in (delta.get_inserted_rows(), delta.get_updated_rows()):
                rows += sum(batch.num_rows for batch in feed)
        return {"rows": rows}

    def close_lance(self, _: Request) -> Reply:
        self.lance_dataset = None
        return {}


def main() -> None:
    worker = Worker(int(sys.argv[1]))
    for line in sys.stdin:
        request: Request = json.loads(line)
        try:
            reply: Reply = getattr(worker, request["op"])(request)
        except (
            OSError,
            RuntimeError,
            ValueError,
            pa.ArrowException,
            duckdb.Error,
            pl.exceptions.PolarsError,
        ):
            reply = {"error": traceback.format_exc()}
        print(json.dumps(reply), flush=True)


if __name__ == "__main__":
    main()
