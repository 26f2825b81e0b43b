package main

import (
	"bytes"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/cowseg/cowseg/bench/peer"
	"github.com/cowseg/cowseg/bench/report"
	"github.com/cowseg/cowseg/block"
	"github.com/cowseg/cowseg/column"
	"github.com/cowseg/cowseg/internal/test/testkit"
)

// writeFlights writes a small file with the columns of the real dataset.
func writeFlights(t *testing.T) string {
	schema := testkit.Schema(t, flightFields)
	var rows []testkit.Row
	for i := range int64(2000) {
		rows = append(rows, testkit.Row{
			column.IntValue(i * 60e6), column.IntValue(i%40 - 10), column.IntValue(100 + i%700),
			column.StringValue("SEA"), column.StringValue([]string{"LAX", "ORD", "JFK"}[i%3]),
		})
	}
	flights := peer.NewParquetGo([]block.View{testkit.Block(t, schema, rows...).View()})
	path := filepath.Join(t.TempDir(), "flights.parquet")
	require.NoError(t, writeFile(path, func(out io.Writer) error {
		return flights.Write(out, peer.Layout{Codec: "snappy", RowGroupRows: 1500})
	}))
	return path
}

// tiny runs the benchmark on very few rows, and checks that it cleans up.
func tiny(t *testing.T, args ...string) (string, error) {
	scratch := t.TempDir()
	var out bytes.Buffer
	err := run(t.Context(), append([]string{"-scale", "0.002", "-rounds", "1", "-tmpfs", scratch, "-disk", scratch}, args...), &out)
	left, readErr := os.ReadDir(scratch)
	require.NoError(t, readErr)
	assert.Empty(t, left)
	return out.String(), err
}

func measuresIn(t *testing.T, path string) (names []string) {
	results, err := report.Load(path)
	require.NoError(t, err)
	for _, r := range results {
		assert.NotEmpty(t, r.Figures, r.Measure)
		names = append(names, r.Measure)
	}
	return names
}

// BENCH_PYTHON names an interpreter with the native peers, to include them.
func TestEveryMeasureRunsAndReachesThePage(t *testing.T) {
	if runtime.NumCPU() < 2 {
		t.Skip("needs two cores")
	}
	dir := t.TempDir()
	results, page := filepath.Join(dir, "results.json"), filepath.Join(dir, "performance.md")
	published, err := os.ReadFile("../docs/performance.md")
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(page, published, 0o666))

	out, err := tiny(t, "-flights", writeFlights(t), "-python", os.Getenv("BENCH_PYTHON"), "-results", results, "-page", page)
	require.NoError(t, err, out)
	var want []string
	for _, m := range measures() {
		want = append(want, m.name)
		assert.Contains(t, string(published), "`"+m.name+"`", "the page describes every measure")
	}
	assert.Equal(t, want, measuresIn(t, results))
	rewritten, err := os.ReadFile(page)
	require.NoError(t, err)
	assert.Contains(t, string(rewritten), "keyed load of 2k rows")
	if os.Getenv("BENCH_PYTHON") != "" {
		assert.Regexp(t, `update 200 random rows: binlog linked against Lance \|.*`+lanceUpdateNote, string(rewritten))
	}
}

func TestALaterStageRunsAloneAndJoinsTheSavedResults(t *testing.T) {
	if runtime.NumCPU() < 2 {
		t.Skip("needs two cores")
	}
	results := filepath.Join(t.TempDir(), "results.json")
	for _, name := range []string{"keyed/update-1k", "scan/key", "keyed/update-1k"} {
		out, err := tiny(t, "-run", name, "-alone", "-results", results)
		require.NoError(t, err, out)
	}
	assert.Equal(t, []string{"scan/key", "keyed/update-1k"}, measuresIn(t, results))
}

func TestAnEarlierBuildIsComparedWith(t *testing.T) {
	if runtime.NumCPU() < 2 {
		t.Skip("needs two cores")
	}
	earlier, err := (&session{ctx: t.Context(), tmpfsRoot: t.TempDir(), diskRoot: t.TempDir()}).executable()
	require.NoError(t, err)
	out, err := tiny(t, "-run", "^narrow/random", "-alone", "-before", earlier)
	require.NoError(t, err, out)
	assert.Contains(t, out, "the earlier build")

	_, err = tiny(t, "-run", "^narrow/random", "-alone", "-before", earlier+"-missing")
	assert.ErrorIs(t, err, os.ErrNotExist)
}

func TestAFailedMeasureFailsTheRunButNotTheOthers(t *testing.T) {
	results := filepath.Join(t.TempDir(), "results.json")
	_, err := tiny(t, "-run", "write/real/zstd|scan/key", "-flights", "no-such-file", "-results", results)
	require.ErrorIs(t, err, os.ErrNotExist)
	assert.Equal(t, []string{"scan/key"}, measuresIn(t, results))
}

func TestBadFlagsAreRefused(t *testing.T) {
	for want, args := range map[string][]string{
		"no measure matches":   {"-run", "nothing"},
		"must be positive":     {"-scale", "0"},
		"-page needs -results": {"-page", "page.md"},
		"unexpected argument":  {"scan/key"},
	} {
		_, err := tiny(t, args...)
		assert.ErrorContains(t, err, want)
	}
}
