package report

import (
	"fmt"
	"strings"
)

// Text returns f as a few lines for a terminal.
func (f Figure) Text() string {
	var b strings.Builder
	b.WriteString(f.Title)
	if f.compared() {
		fmt.Fprintf(&b, ": %s", f.ratioText())
	}
	if spread := f.spreadText(); spread != "" {
		fmt.Fprintf(&b, " (%s)", spread)
	}
	if f.judged() {
		fmt.Fprintf(&b, "  [target %s: %s]", f.targetText(), f.verdict())
	}
	b.WriteString("\n")
	for _, r := range f.readings() {
		fmt.Fprintf(&b, "    %s", r.text(f.Unit))
		if r.Settings != "" {
			fmt.Fprintf(&b, "  %s", r.Settings)
		}
		b.WriteString("\n")
	}
	if f.Note != "" {
		fmt.Fprintf(&b, "    (%s: %s)\n", f.Baseline.Name, f.Note)
	}
	return b.String()
}

func (f Figure) readings() []Reading {
	readings := []Reading{f.Ours}
	if f.compared() {
		readings = append(readings, f.Baseline)
	}
	return append(readings, f.Others...)
}

// Summary counts the targets that were met and names the others.
func Summary(results []Result) string {
	met := 0
	missed := ""
	for _, r := range results {
		for _, f := range r.Figures {
			if f.Met() {
				met++
			} else if f.judged() {
				missed += fmt.Sprintf("missed: %s: %s, target %s\n", f.Title, number(f.bounded()), f.targetText())
			}
		}
	}
	return fmt.Sprintf("%d of %d targets met\n%s", met, met+strings.Count(missed, "\n"), missed)
}
