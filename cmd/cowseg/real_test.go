package main

import (
	"bytes"
	"encoding/csv"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// realInput returns the path of a file that other people made, or skips the test.
func realInput(t *testing.T, name string) string {
	dir := os.Getenv("COWSEG_DATA")
	if dir == "" {
		t.Skip("COWSEG_DATA is not set")
	}
	return filepath.Join(dir, name)
}

func inProcess(t *testing.T, args ...string) string {
	t.Helper()
	var stdout, stderr bytes.Buffer
	require.Zero(t, (&app{stdout: &stdout, stderr: &stderr}).run(t.Context(), args), stderr.String())
	return stdout.String()
}

func parseCSV(t *testing.T, text string) [][]string {
	rows, err := csv.NewReader(strings.NewReader(text)).ReadAll()
	require.NoError(t, err)
	return rows[1:]
}

func TestIndexMembersGiveTheirBeforeAndAfterImages(t *testing.T) {
	dir := t.TempDir()
	files := map[string]map[string][]string{}
	for kind, name := range map[string]string{"before": "2024-03-29.csv", "after": "2026-08-08.csv"} {
		text, err := os.ReadFile(realInput(t, "sp500/"+name))
		require.NoError(t, err)
		files[kind] = map[string][]string{}
		for _, row := range parseCSV(t, string(text)) {
			files[kind][row[0]] = row
		}
	}
	require.Contains(t, inProcess(t, "load", dir, realInput(t, "sp500/2024-03-29.csv"), "--key", "Symbol"), "503 inserted, 0 updated")
	require.Contains(t, inProcess(t, "load", dir, realInput(t, "sp500/2026-08-08.csv")), "48 inserted, 455 updated")
	require.Len(t, parseCSV(t, inProcess(t, "scan", dir)), 551)

	records := parseCSV(t, inProcess(t, "changes", dir, "--since", "1"))
	require.Len(t, records, 48+2*455)
	changed := 0
	for i, record := range records {
		row := record[:8]
		want := files["after"]
		if record[8] == "update_preimage" {
			want = files["before"]
			if !slices.Equal(row, records[i+1][:8]) {
				changed++
			}
		}
		require.Equal(t, want[row[0]], row)
	}
	require.Equal(t, 75, changed)
}

func TestIndexMembersAreReplacedAndRestoredByTheirDifferences(t *testing.T) {
	dir := t.TempDir()
	older := realInput(t, "sp500/2024-03-29.csv")
	newer := realInput(t, "sp500/2026-08-08.csv")
	requireHolds := func(path, since string) {
		text, err := os.ReadFile(path)
		require.NoError(t, err)
		require.ElementsMatch(t, parseCSV(t, string(text)), parseCSV(t, inProcess(t, "scan", dir)))
		records := map[string]int{}
		for _, record := range parseCSV(t, inProcess(t, "changes", dir, "--since", since)) {
			records[record[8]]++
		}
		require.Equal(t, map[string]int{"insert": 48, "update_preimage": 75, "update_postimage": 75, "delete": 48}, records)
	}
	const counts = "48 inserted, 75 updated, 48 deleted, 380 unchanged"
	inProcess(t, "load", dir, older, "--key", "Symbol")
	require.Contains(t, inProcess(t, "load", dir, newer, "--replace"), counts)
	requireHolds(newer, "1")
	require.Contains(t, inProcess(t, "restore", dir, "--version", "1"), counts)
	requireHolds(older, "2")
}

func TestPenguinsKeepTheirNumbersAmongNAs(t *testing.T) {
	dir := t.TempDir()
	require.Contains(t, inProcess(t, "load", dir, realInput(t, "penguins_raw.csv")), "344 inserted")
	require.Len(t, parseCSV(t, inProcess(t, "scan", dir, "--where", `"Body Mass (g)" is null`)), 2)
	require.Len(t, parseCSV(t, inProcess(t, "scan", dir, "--where", `"Body Mass (g)" >= 6000`)), 4)
}

func TestParquetOfOtherWritersLoadsAsPyarrowReadsIt(t *testing.T) {
	python := os.Getenv("PYTHON")
	if python == "" {
		t.Skip("PYTHON is not set")
	}
	args := []string{filepath.Join("testdata", "compare_parquet.py"), t.TempDir()}
	if dir := os.Getenv("COWSEG_DATA"); dir != "" {
		paths, err := filepath.Glob(filepath.Join(dir, "parquet", "*.parquet"))
		require.NoError(t, err)
		require.NotEmpty(t, paths)
		args = append(args, paths...)
	}
	out, err := exec.CommandContext(t.Context(), python, args...).CombinedOutput()
	require.NoError(t, err, string(out))
}
