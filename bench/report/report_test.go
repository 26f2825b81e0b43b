package report_test

import (
	"encoding/xml"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/cowseg/cowseg/bench/report"
)

func results(ratio float64) []report.Result {
	return []report.Result{{Measure: "write", Command: "make bench", Figures: []report.Figure{
		{
			Title: "write <rows>", Unit: "MB/s", Pairs: []float64{ratio, 2 * ratio, ratio / 2}, Target: report.Target{AtLeast: 2},
			Ours:     report.Reading{Name: report.Us, Value: 100 * ratio, Rounds: 5, Bytes: 92e6},
			Baseline: report.Reading{Name: "peer", Value: 100, Rounds: 1},
		},
		{Title: "memory", Unit: "MiB", Ours: report.Reading{Name: report.Us, Value: 700}, Target: report.Target{AtMost: 800}},
	}}}
}

func read(t *testing.T, path string) string {
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(data)
}

func TestUpdatePageReplacesOnlyTheResultsAndShowsLosses(t *testing.T) {
	dir := t.TempDir()
	page := filepath.Join(dir, "speed.md")
	require.NoError(t, os.WriteFile(page, []byte("intro\n<!-- results: written by the benchmark -->\n<!-- end of results -->\nmethod\n"), 0o666))
	require.NoError(t, report.UpdatePage(page, results(3)))
	require.NoError(t, report.UpdatePage(page, results(0.5)))

	text := read(t, page)
	assert.Regexp(t, `(?s)^intro\n.*\(speed\.svg\).*method\n$`, text)
	assert.Contains(t, text, "| 50.0 MB/s, 92.0 MB (n=5) | peer: 100 MB/s (n=1) | 0.500× | 0.250 to 1.00 | ≥ 2× | **missed** |")
	assert.Contains(t, text, "| memory | 700 MiB |  |  |  | ≤ 800 MiB | met |")
	assert.NotContains(t, text, "3.00×")

	var chart struct {
		Texts []string `xml:"text"`
	}
	require.NoError(t, xml.Unmarshal([]byte(read(t, filepath.Join(dir, "speed.svg"))), &chart))
	assert.Subset(t, chart.Texts, []string{"write <rows>", "0.500× peer"})
}

func TestAPageWithoutTheMarksIsLeftAlone(t *testing.T) {
	page := filepath.Join(t.TempDir(), "other.md")
	require.NoError(t, os.WriteFile(page, []byte("prose\n"), 0o666))
	require.ErrorContains(t, report.UpdatePage(page, results(1)), "lacks the lines")
	assert.Equal(t, "prose\n", read(t, page))
}

func TestSummaryNamesTheMissedTargets(t *testing.T) {
	assert.Equal(t, "2 of 2 targets met\n", report.Summary(results(2)))
	assert.Equal(t, "1 of 2 targets met\nmissed: write <rows>: 1.90, target ≥ 2×\n", report.Summary(results(1.9)))
}
