"""Read the interop tables with Trino: rows, counts, filters and table_changes.

Usage: check_trino_reads.py INSTALLATION FOLDER [TABLE...]
"""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import trino_server
from reads import check_changes, check_tables, format_2_versions
from values import first_change

if __name__ == "__main__":
    with (
        TemporaryDirectory() as scratch,
        trino_server.start(Path(sys.argv[1]), Path(scratch)) as engine,
    ):
        feeds = records = 0
        for folder in check_tables(engine, sys.argv[2:]):
            readable = format_2_versions(folder)
            # Trino refuses a feed in which rows go with no cdc action: that of a linked binlog,
            # and one across a segment that was dropped whole.
            refused = folder.name.startswith(("linked", "life-rows", "life-months"))
            if readable and (folder / "changes.json").exists() and not refused:
                first = first_change(folder, readable[0])
                records += check_changes(engine, folder, first, readable[-1])
                feeds += 1
        print(f"{feeds} change feeds, of {records} records, equal in {engine.name}")
