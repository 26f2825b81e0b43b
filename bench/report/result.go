// Package report holds the benchmark's results and renders them: as text, as
// the tables of a Markdown page and as a chart.
package report

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"slices"
	"strconv"
)

// Us is the name of our own readings, where they need no other.
const Us = "cowseg"

// Result is what one run of one measure found.
type Result struct {
	Measure  string   `json:"measure"`
	Command  string   `json:"command"`
	Hardware string   `json:"hardware"`
	Software string   `json:"software"`
	Figures  []Figure `json:"figures"`
}

// Figure is one of our readings, with what it is compared to and held to.
type Figure struct {
	Title string  `json:"title"`
	Unit  string  `json:"unit"`
	Ours  Reading `json:"ours"`
	// Baseline is a peer, or cowseg under other conditions. If there is none,
	// Target bounds Ours.Value and not the ratio.
	Baseline Reading `json:"baseline,omitzero"`
	// Pairs holds the ratio within each round, if both took part in all of them.
	Pairs  []float64 `json:"pairs,omitempty"`
	Target Target    `json:"target,omitzero"`
	// Note says what a reader must know of the baseline, to judge the ratio.
	Note string `json:"note,omitzero"`
	// Others are the remaining peers.
	Others []Reading `json:"others,omitempty"`
}

// Reading is the median of one contender's rounds.
type Reading struct {
	Name     string  `json:"name,omitzero"`
	Settings string  `json:"settings,omitzero"`
	Value    float64 `json:"value"`
	Rounds   int     `json:"rounds,omitzero"`
	Bytes    int64   `json:"bytes,omitzero"` // of the files written or read
}

// Target is a bound from below or from above. The zero value bounds nothing.
type Target struct {
	AtLeast float64 `json:"at_least,omitzero"`
	AtMost  float64 `json:"at_most,omitzero"`
}

func (f Figure) compared() bool { return f.Baseline.Name != "" }

// ratio is ours over the baseline. It is not stored, so it cannot disagree with
// the two readings that are printed beside it.
func (f Figure) ratio() float64 { return f.Ours.Value / f.Baseline.Value }

func (f Figure) judged() bool { return f.Target != Target{} }

// bounded returns the number that the target applies to.
func (f Figure) bounded() float64 {
	if f.compared() {
		return f.ratio()
	}
	return f.Ours.Value
}

// Met reports whether f has a target and reaches it.
func (f Figure) Met() bool {
	if f.Target.AtMost != 0 {
		return f.bounded() <= f.Target.AtMost
	}
	return f.judged() && f.bounded() >= f.Target.AtLeast
}

func (f Figure) verdict() string {
	switch {
	case !f.judged():
		return ""
	case f.Met():
		return "met"
	}
	return "missed"
}

func (f Figure) baselineText() string {
	if f.Note != "" {
		return f.Baseline.text(f.Unit) + "; " + f.Note
	}
	return f.Baseline.text(f.Unit)
}

func (f Figure) ratioText() string {
	if !f.compared() {
		return ""
	}
	return number(f.ratio()) + "×"
}

// spreadText shows the noise: the least and the greatest ratio of one round.
func (f Figure) spreadText() string {
	if len(f.Pairs) < 2 {
		return ""
	}
	return number(slices.Min(f.Pairs)) + " to " + number(slices.Max(f.Pairs))
}

func (f Figure) targetText() string {
	unit := "×"
	if !f.compared() {
		unit = " " + f.Unit
	}
	switch {
	case f.Target.AtMost != 0:
		return fmt.Sprintf("≤ %g%s", f.Target.AtMost, unit)
	case f.Target.AtLeast != 0:
		return fmt.Sprintf("≥ %g%s", f.Target.AtLeast, unit)
	}
	return ""
}

func (r Reading) text(unit string) string {
	text := number(r.Value) + " " + unit
	if r.Bytes > 0 {
		text += ", " + number(float64(r.Bytes)/1e6) + " MB"
	}
	if r.Name != "" {
		text = r.Name + ": " + text
	}
	if r.Rounds > 0 {
		text += fmt.Sprintf(" (n=%d)", r.Rounds)
	}
	return text
}

// number gives three significant digits, which is more than a noisy machine
// can tell.
func number(v float64) string {
	switch {
	case v >= 1e6:
		return number(v/1e6) + "M"
	case v >= 1e4:
		return number(v/1e3) + "k"
	case v >= 100 || v == 0:
		return strconv.FormatFloat(v, 'f', 0, 64)
	}
	return strconv.FormatFloat(v, 'f', 2-int(math.Floor(math.Log10(math.Abs(v)))), 64)
}

// Count returns a round number as "100k" or "10M", and any other in full.
func Count(n int) string {
	switch {
	case n%1e6 == 0:
		return strconv.Itoa(n/1e6) + "M"
	case n%1e3 == 0:
		return strconv.Itoa(n/1e3) + "k"
	}
	return strconv.Itoa(n)
}

// Load returns the results that Save left in a file, or none if it is missing.
func Load(path string) ([]Result, error) {
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	var results []Result
	if err := json.Unmarshal(data, &results); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return results, nil
}

// Save writes results as JSON. After an error the file is as it was.
func Save(path string, results []Result) error {
	data, err := json.MarshalIndent(results, "", "  ")
	if err != nil {
		return err
	}
	return replaceFile(path, append(data, '\n'))
}

func replaceFile(path string, data []byte) error {
	if err := os.WriteFile(path+".new", data, 0o666); err != nil {
		return err
	}
	return os.Rename(path+".new", path)
}
