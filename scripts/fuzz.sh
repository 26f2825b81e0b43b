#!/usr/bin/env bash
# Runs every fuzz target in turn. Usage: scripts/fuzz.sh TIME-FOR-EACH
set -euo pipefail
cd "$(dirname "$0")/.."

grep -rEo --include='*_test.go' '^func Fuzz\w+' . | sort | while IFS=: read -r file found; do
	echo "== $(dirname "$file") ${found#func }"
	go test -tags invariants -run '^$' -fuzz "^${found#func }\$" -fuzztime "$1" "$(dirname "$file")"
done
