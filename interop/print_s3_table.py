"""Print a table on S3 as CSV, sorted by its first column, as Polars reads it.

Usage: print_s3_table.py s3://BUCKET/PREFIX, with the server and its keys in the AWS variables.
"""

import os
import sys

import polars as pl

if __name__ == "__main__":
    names = (
        "AWS_ENDPOINT_URL",
        "AWS_REGION",
        "AWS_ACCESS_KEY_ID",
        "AWS_SECRET_ACCESS_KEY",
    )
    options = {name.lower(): os.environ[name] for name in names} | {
        "aws_allow_http": "true"
    }
    rows = pl.read_delta(sys.argv[1], storage_options=options, credential_provider=None)
    sys.stdout.write(rows.sort(pl.first()).write_csv(include_header=False))
