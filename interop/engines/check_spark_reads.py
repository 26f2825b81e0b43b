"""Read the interop tables with Spark: rows, counts, filters, earlier versions and change feeds.

Usage: check_spark_reads.py FOLDER [TABLE...]
"""

import sys

import spark
from reads import check_changes, check_tables, format_2_versions
from values import first_change

if __name__ == "__main__":
    with spark.start() as session:
        engine = spark.Spark(session)
        feeds = records = 0
        for folder in check_tables(engine, sys.argv[1:]):
            readable = format_2_versions(folder)
            if readable and (folder / "changes.json").exists():
                first = first_change(folder, readable[0])
                records += check_changes(engine, folder, first, readable[-1])
                feeds += 1
        print(f"{feeds} change feeds, of {records} records, equal in {engine.name}")
