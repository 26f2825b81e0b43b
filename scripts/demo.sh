#!/usr/bin/env bash
# Loads two small files into a scratch table, and shows its rows and changes.
# Usage: scripts/demo.sh COWSEG, from the folder that holds examples/data.
set -euo pipefail
cowseg=$1
dir=$(mktemp -d)
trap 'rm -rf "$dir"' EXIT

show() {
	local command=$1
	shift
	printf '\n$ cowseg %s orders %s\n' "$command" "$*"
	"$cowseg" "$command" "$dir/orders" "$@"
}

show load examples/data/orders.csv --key id
show load examples/data/orders-update.csv
show scan --format table
show changes --since 1 --format table
