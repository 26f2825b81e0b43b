package main

import (
	"cmp"
	"slices"

	"github.com/cowseg/cowseg/bench/report"
)

// speed is a comparison of how fast contenders do the same work.
type speed struct {
	title   string
	work    float64 // in a round, counted in what unit counts
	unit    string  // such as "MB/s"
	atLeast float64 // the target, if there is one
}

// figure compares ours with the fastest of rivals.
func (sp speed) figure(ours *contender, rivals ...*contender) report.Figure {
	rate := func(c *contender) report.Reading { return c.reading(sp.work / median(c.seconds())) }
	f := report.Figure{Title: sp.title, Unit: sp.unit, Ours: rate(ours)}
	for i, rival := range bySpeed(rivals) {
		if i == 0 {
			f.Baseline = rate(rival)
			f.Pairs = timeRatios(rival, ours)
			f.Target.AtLeast = sp.atLeast
		} else {
			f.Others = append(f.Others, rate(rival))
		}
	}
	return f
}

// cost is a comparison of how long two contenders take, so less is better.
type cost struct {
	title string
	unit  string // such as "ms"
	// perSecond is what a round of one second comes to in that unit.
	perSecond float64
	atMost    float64 // the target, if there is one
}

func (co cost) figure(ours, baseline *contender) report.Figure {
	taken := func(c *contender) report.Reading { return c.reading(co.perSecond * median(c.seconds())) }
	return report.Figure{
		Title:    co.title,
		Unit:     co.unit,
		Ours:     taken(ours),
		Baseline: taken(baseline),
		Pairs:    timeRatios(ours, baseline),
		Target:   report.Target{AtMost: co.atMost},
	}
}

// milliseconds is the cost of a whole round.
func milliseconds(title string, atMost float64) cost {
	return cost{title: title, unit: "ms", perSecond: 1e3, atMost: atMost}
}

// perRow is the cost of one row, in rounds of so many.
func perRow(title string, rows int, atMost float64) cost {
	return cost{title: title, unit: "ns a row", perSecond: 1e9 / float64(rows), atMost: atMost}
}

// bySpeed returns contenders with the fastest first.
func bySpeed(contenders []*contender) []*contender {
	return slices.SortedFunc(slices.Values(contenders), func(a, b *contender) int {
		return cmp.Compare(median(a.seconds()), median(b.seconds()))
	})
}

// timeRatios returns how many times as long a took as b in each round, or nil
// if one of them left the race early.
func timeRatios(a, b *contender) []float64 {
	if len(a.laps) != len(b.laps) {
		return nil
	}
	ratios := a.seconds()
	for i, seconds := range b.seconds() {
		ratios[i] /= seconds
	}
	return ratios
}
