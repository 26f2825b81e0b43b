#!/usr/bin/env bash
# Runs every fuzz target in turn. Usage: scripts/fuzz.sh TIME-FOR-EACH
set -euo pipefail
cd "$(dirname "$0")/.."

grep -rEo --include='*_test.go' '^func Fuzz\w+' . | sort | while IFS=: read -r file found; do
	echo "== $(dirname "$file") ${found#func }"
	# By default, shrinking each new input may take a minute of that time.
	go test -tags invariants -run '^$' -fuzz "^${found#func }\$" -fuzztime "$1" -fuzzminimizetime 2s "$(dirname "$file")"
done
