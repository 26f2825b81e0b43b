"""Read tables as Delta Lake: each version with Polars and delta-rs, the change feed with delta-rs. Neither may write.

Usage: check_tables.py FOLDER, where FOLDER was filled by `go run ./interop`.
"""

import json
import shutil
import sys
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl
import pyarrow as pa
from deltalake import DeltaTable, QueryBuilder, write_deltalake
from deltalake.exceptions import DeltaError
from values import Expected, MismatchError, columns_of, first_change


@dataclass
class Answers:
    """What a reader says of one version of a table."""

    rows: pa.Table
    count: int
    ids: list[int]  # of the rows that pass a filter


def versions(folder: Path) -> list[int]:
    """Return the versions that cowseg can still read."""
    return sorted(
        int(path.stem.removeprefix("version-"))
        for path in folder.glob("version-*.json")
    )


def read_with_polars(table: Path, version: int, least_id: int) -> Answers:
    """Ask Polars about one version."""
    scan = pl.scan_delta(str(table), version=version)
    return Answers(
        rows=scan.collect().to_arrow(),
        count=scan.select(pl.len()).collect().item(),
        ids=scan.filter(pl.col("id") >= least_id)
        .select("id")
        .collect()["id"]
        .to_list(),
    )


def read_with_delta_rs(table: Path, version: int, least_id: int) -> Answers:
    """Ask delta-rs about one version."""
    engine = QueryBuilder().register("t", DeltaTable(table, version=version))

    def query(sql: str) -> pa.Table:
        return pa.table(engine.execute(sql).read_all())

    return Answers(
        rows=query("select * from t"),
        count=query("select count(*) as n from t")["n"][0].as_py(),
        ids=query(f"select id from t where id >= {least_id}")["id"].to_pylist(),
    )


def check_versions(folder: Path) -> None:
    """Compare the rows of each version, their count, and a filter that meets the log's statistics."""
    for version in versions(folder):
        expected = Expected.load(folder / f"version-{version}.json")
        ids = sorted(
            value for value in expected.columns["id"] if isinstance(value, int)
        )
        bound = ids[len(ids) * 2 // 3] if ids else 0
        for name, read in (
            ("Polars", read_with_polars),
            ("delta-rs", read_with_delta_rs),
        ):
            what = f"{name}, {folder.name}, version {version}"
            got = read(folder / "table", version, bound)
            expected.check(what, columns_of(got.rows), ordered=False)
            if got.count != len(ids):
                raise MismatchError(f"{what}: a count of {got.count}, not {len(ids)}")
            if sorted(got.ids) != [value for value in ids if value >= bound]:
                raise MismatchError(f"{what}: wrong rows where id >= {bound}")


def check_changes(folder: Path) -> None:
    """Compare every record of the change feed, and see that a table without before images has none."""
    table = DeltaTable(folder / "table")
    if not (folder / "changes.json").exists():
        try:
            # From a later version, delta-rs does not look whether the feed is on.
            table.load_cdf(starting_version=0).read_all()
        except DeltaError:
            return
        raise MismatchError(
            f"delta-rs, {folder.name}: there is a change feed, but no before images for it"
        )
    expected = Expected.load(folder / "changes.json")
    first = first_change(folder, versions(folder)[0])
    feed = pa.table(table.load_cdf(starting_version=first).read_all())
    expected.check(
        f"delta-rs, {folder.name}, changes",
        columns_of(feed.drop_columns("_commit_timestamp")),
        ordered=False,
    )


def check_other_months_are_skipped(folder: Path) -> None:
    """In a copy of a table where the files of all other months are damaged, ask each reader for February."""
    expected = Expected.load(folder / f"version-{versions(folder)[-1]}.json")
    ids = [value for value in expected.columns["id"] if isinstance(value, int)]
    february = sorted(value for value in ids if value % 4 == 1)
    # Polars opens a file that has no bounds, even if the log says that it has only NULLs.
    sound = ("2026-02", "(null)")
    with TemporaryDirectory() as scratch:
        table = Path(shutil.copytree(folder / "table", Path(scratch) / "table"))
        for commit in table.glob("_delta_log/*.json"):
            for line in commit.read_text(encoding="utf-8").splitlines():
                added = json.loads(line).get("add")
                if added and added["tags"]["cowseg.partition"] not in sound:
                    (table / added["path"]).write_bytes(bytes(added["size"]))
        # January's upper bound is rounded up to the first of February, so the range starts after that.
        condition = "sold >= '2026-02-02T00:00:00' and sold < '2026-03-01T00:00:00'"
        engine = QueryBuilder().register("t", DeltaTable(table))
        selected = engine.execute(f"select id from t where {condition}").read_all()
        in_range = pl.col("sold").is_between(
            datetime.fromisoformat("2026-02-02"),
            datetime.fromisoformat("2026-03-01"),
            closed="left",
        )
        answers = {
            "delta-rs": pa.table(selected)["id"].to_pylist(),
            "Polars": pl.scan_delta(str(table)).filter(in_range).collect()["id"],
        }
    for name, got in answers.items():
        if not february or sorted(got) != february:
            raise MismatchError(f"{name}, {folder.name}: wrong rows for February")


def check_refusals(path: Path) -> int:
    """Try each kind of write. It must fail for our writer feature, and change no file."""
    rows = pl.read_delta(str(path)).head(1)
    writes: dict[str, Callable[[], object]] = {
        "Polars append": lambda: rows.write_delta(path, mode="append"),
        "append": lambda: write_deltalake(path, rows.to_arrow(), mode="append"),
        "overwrite": lambda: write_deltalake(path, rows.to_arrow(), mode="overwrite"),
        "delete": lambda: DeltaTable(path).delete("id >= 0"),
        "update": lambda: DeltaTable(path).update({"note": "'x'"}),
        "merge": lambda: (
            DeltaTable(path)
            .merge(rows.to_arrow(), "s.id = t.id", "s", "t")
            .when_matched_delete()
            .execute()
        ),
        "optimize": lambda: DeltaTable(path).optimize.compact(),
        "vacuum": lambda: DeltaTable(path).vacuum(
            0, dry_run=False, enforce_retention_duration=False, full=True
        ),
    }
    before = {file: file.read_bytes() for file in path.rglob("*") if file.is_file()}
    for name, write in writes.items():
        try:
            write()
        except DeltaError as error:
            if "feature" not in str(error).lower():
                raise MismatchError(
                    f"{name} failed for another reason: {error}"
                ) from error
        else:
            raise MismatchError(f"{name} was not refused")
        if before != {
            file: file.read_bytes() for file in path.rglob("*") if file.is_file()
        }:
            raise MismatchError(f"{name} was refused, but changed the table's files")
    return len(writes)


if __name__ == "__main__":
    root = Path(sys.argv[1]) / "tables"
    folders = sorted(root.iterdir())
    for each in folders:
        check_versions(each)
        check_changes(each)
    print(
        f"{sum(len(versions(each)) for each in folders)} versions of {len(folders)} tables equal in Polars and delta-rs"
    )
    print(f"{len(list(root.glob('*/changes.json')))} change feeds equal in delta-rs")
    for each in root.glob("*tablets"):
        check_other_months_are_skipped(each)
        print(f"Polars and delta-rs read one month of {each.name} and skip the others")
    print(f"{check_refusals(root / 'checkpointed' / 'table')} kinds of write refused")
