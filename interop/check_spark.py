"""Read segments and change files as plain Parquet with Spark, which needs pyspark, pyarrow and Java.

Usage: check_spark.py FOLDER, where FOLDER was filled by `go run ./interop`.
"""

import os
import sys
from pathlib import Path

from pyspark.sql import SparkSession
from values import Expected, columns_of


def check_values(spark: SparkSession, folder: Path) -> None:
    """Compare each file with the values beside it."""
    files = 0
    for source in sorted(folder.glob("*.json")):
        expected = Expected.load(source)
        for path in sorted(folder.glob(f"{source.stem}.*.parquet")):
            files += 1
            expected.check(
                f"Spark, {path.name}",
                columns_of(spark.read.parquet(str(path)).toArrow()),
            )
    print(f"{files} files equal in Spark {spark.version}")


if __name__ == "__main__":
    os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
    with (
        SparkSession.builder.master("local[1]")
        .config(
            map={
                "spark.driver.host": "127.0.0.1",
                "spark.driver.bindAddress": "127.0.0.1",
                "spark.ui.enabled": "false",
                "spark.ui.showConsoleProgress": "false",
                "spark.sql.session.timeZone": "UTC",
            }
        )
        .getOrCreate() as session
    ):
        check_values(session, Path(sys.argv[1]) / "files")
