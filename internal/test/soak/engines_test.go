package soak

import (
	"context"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/cowseg/cowseg/table"
)

const (
	// Polars has delta-rs read the deletion vectors, each on one of 512 threads. With
	// more vectors than threads, delta-rs 1.7.0 deadlocks (delta-io/delta-rs#4657).
	maxPolarsVectors = 500
	polarsTimeout    = 15 * time.Minute
)

// expected is expected.json, which interop/check_soak.py reads.
type expected struct {
	Columns    []string `json:"columns"`
	Whole      []int64  `json:"whole"` // the count of rows, and then the sum of each column
	InMonth    []int64  `json:"in_month"`
	Month      string   `json:"month"`
	NextMonth  string   `json:"next_month"`
	MonthFiles []string `json:"month_files"` // the live segments of the month
}

// offerToOtherEngines writes down what they must find in the table. If PYTHON is given, Polars reads it.
func (s *soak) offerToOtherEngines() {
	t := s.t
	segments := s.writeExpected(s.dir)
	python := os.Getenv("PYTHON")
	if python == "" {
		return
	}

	dir := s.dir
	withVectors := slices.DeleteFunc(segments, func(segment table.SegmentInfo) bool { return segment.Hidden == 0 })
	if len(withVectors) > maxPolarsVectors {
		t.Logf("%d deletion vectors are too many for Polars, so it gets a purged copy", len(withVectors))
		dir = s.purgedCopy()
	}

	ctx, cancel := context.WithTimeout(t.Context(), polarsTimeout)
	defer cancel()
	start := time.Now()
	output, err := exec.CommandContext(ctx, python, "../../../interop/check_soak.py", dir).CombinedOutput()
	require.NoError(t, err, "after %v: %s", since(start), output)
	t.Logf("after %v: %s", since(start), output)
}

// writeExpected puts expected.json into a folder that holds the table, and returns the table's live segments.
func (s *soak) writeExpected(dir string) []table.SegmentInfo {
	t := s.t
	figures := func(of totals) []int64 { return append([]int64{of.digest.Rows}, of.sums[:]...) }
	want := expected{
		Columns: summedColumns[:], Whole: figures(s.rowsNow.whole), InMonth: figures(s.rowsNow.inMonth),
		Month: s.probes.month.Format(time.DateOnly), NextMonth: s.probes.nextMonth.Format(time.DateOnly),
	}
	var description struct{ Segments []table.SegmentInfo }
	took, err := s.cowseg.report(t.Context(), &description, "inspect", tableIn(dir))
	require.NoError(t, err)
	for _, segment := range description.Segments {
		if segment.Tablet.Partition == s.probes.month.Format("2006-01") {
			want.MonthFiles = append(want.MonthFiles, segment.Name)
		}
	}
	t.Logf("inspect: %d live segments, %v", len(description.Segments), took)
	text, err := json.Marshal(want)
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(filepath.Join(dir, "expected.json"), text, 0o666))
	return description.Segments
}

// purgedCopy returns a folder like the soak's own, whose table has the same rows and no deletion vector.
func (s *soak) purgedCopy() string {
	t := s.t
	dir := t.TempDir()
	require.NoError(t, os.CopyFS(tableIn(dir), os.DirFS(s.table)))
	took, err := s.cowseg.run(t.Context(), nil, "compact", tableIn(dir), "--purge")
	require.NoError(t, err)
	t.Logf("purge: %v", took)
	s.writeExpected(dir)
	return dir
}
