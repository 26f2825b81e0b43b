package report

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

const (
	beginMark = "<!-- results: written by the benchmark -->\n"
	endMark   = "<!-- end of results -->\n"
)

// UpdatePage replaces what lies between the two marks of a Markdown page with
// tables of results, and writes their chart beside it, as an SVG file of the
// same name.
func UpdatePage(path string, results []Result) error {
	page, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	before, rest, _ := strings.Cut(string(page), beginMark)
	_, after, found := strings.Cut(rest, endMark)
	if !found {
		return fmt.Errorf("%s lacks the lines %q and %q", path, beginMark, endMark)
	}
	chartPath := strings.TrimSuffix(path, filepath.Ext(path)) + ".svg"
	if err := replaceFile(chartPath, []byte(chart(results))); err != nil {
		return err
	}
	var b strings.Builder
	b.WriteString(before + beginMark)
	fmt.Fprintf(&b, "\n![The speed ratios of the table below, beside their targets](%s)\n\n", filepath.Base(chartPath))
	writeFigures(&b, results)
	writeOthers(&b, results)
	writeRuns(&b, results)
	b.WriteString("\n" + endMark + after)
	return replaceFile(path, []byte(b.String()))
}

func writeRow(b *strings.Builder, cells ...string) {
	fmt.Fprintf(b, "| %s |\n", strings.Join(cells, " | "))
}

func writeHeader(b *strings.Builder, cells ...string) {
	writeRow(b, cells...)
	b.WriteString(strings.Repeat("|---", len(cells)) + "|\n")
}

func writeFigures(b *strings.Builder, results []Result) {
	writeHeader(b, "figure", "cowseg", "against", "ratio", "in single rounds", "target", "verdict")
	for _, r := range results {
		for _, f := range r.Figures {
			ours := f.Ours
			baseline := ""
			verdict := f.verdict()
			if ours.Name == Us {
				ours.Name = ""
			}
			if f.compared() {
				baseline = f.baselineText()
			}
			if f.judged() && !f.Met() {
				verdict = "**" + verdict + "**"
			}
			writeRow(b, f.Title, ours.text(f.Unit), baseline, f.ratioText(), f.spreadText(), f.targetText(), verdict)
		}
	}
}

func writeOthers(b *strings.Builder, results []Result) {
	b.WriteString("\n### The slower peers\n\n")
	writeHeader(b, "figure", "peers")
	for _, r := range results {
		for _, f := range r.Figures {
			var others []string
			for _, other := range f.Others {
				others = append(others, other.text(f.Unit))
			}
			if others != nil {
				writeRow(b, f.Title, strings.Join(others, "<br>"))
			}
		}
	}
}

// writeRuns tells how each measure was run; those of one run share an entry.
func writeRuns(b *strings.Builder, results []Result) {
	b.WriteString("\n### Where the figures come from\n\n")
	writeHeader(b, "measures", "command", "hardware", "software")
	var runs [][3]string
	var measures [][]string
	for _, r := range results {
		run := [3]string{r.Command, r.Hardware, r.Software}
		i := slices.Index(runs, run)
		if i < 0 {
			i = len(runs)
			runs = append(runs, run)
			measures = append(measures, nil)
		}
		measures[i] = append(measures[i], r.Measure)
	}
	for i, run := range runs {
		command := strings.ReplaceAll(run[0], "|", `\|`) // a bare one would end the cell
		writeRow(b, strings.Join(measures[i], ", "), "`"+command+"`", run[1], run[2])
	}
}
