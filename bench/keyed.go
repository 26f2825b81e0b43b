package main

import (
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/cowseg/cowseg/bench/peer"
	"github.com/cowseg/cowseg/bench/report"
)

// A comparison is of one mode of our binlog with the fastest engine of another name.
type comparison struct {
	ours, against string
	atLeast       float64 // our speed over its, if there is a target
	bytesAtMost   float64 // our bytes over those with the binlog off, if there is a target
}

var (
	loadComparisons = []comparison{
		{ours: fullName, against: offName, atLeast: 0.95, bytesAtMost: 1.03},
		{ours: linkedName, against: offName, atLeast: 0.95},
		{ours: fullName, against: pebbleName, atLeast: 6},
		{ours: linkedName, against: pebbleName},
		{ours: fullName, against: peer.Lance, atLeast: 1},
		{ours: linkedName, against: peer.Lance, atLeast: 1.5},
		{ours: fullName, against: peer.DuckDB},
	}
	largeUpdateComparisons = []comparison{
		{ours: fullName, against: offName},
		{ours: linkedName, against: offName, atLeast: 0.95},
		{ours: fullName, against: pebbleName, atLeast: 2.5},
		{ours: linkedName, against: pebbleName, atLeast: 5},
		{ours: fullName, against: peer.Lance, atLeast: 1},
		{ours: linkedName, against: peer.Lance, atLeast: 2.5},
		{ours: fullName, against: peer.DuckDB},
	}
	smallUpdateComparisons = []comparison{
		{ours: fullName, against: offName},
		{ours: linkedName, against: offName, atLeast: 0.9},
		{ours: fullName, against: pebbleName},
		{ours: linkedName, against: pebbleName, atLeast: 1},
		{ours: fullName, against: peer.Lance, atLeast: 1},
		{ours: linkedName, against: peer.Lance, atLeast: 5},
		{ours: fullName, against: peer.DuckDB, atLeast: 3},
	}
)

// measureKeyed loads a million rows of wide107 into durable tables with a change log, updates
// random ones, and reads the changes. Each round of updates goes to the table that the round
// before left.
func measureKeyed(s *session) error {
	const readStage = "keyed/read-changes"
	rows := s.scaled(1_000_000)
	large := s.scaled(100_000)
	small := min(1000, rows)
	d, err := s.wide(rows)
	if err != nil {
		return err
	}
	engines, err := s.keyedEngines(d.schema(), s.stages[0].name != readStage) // the last stage has no peers
	if err != nil {
		return err
	}
	if err := s.loadKeyed(engines, d); err != nil {
		return err
	}
	for _, e := range engines {
		e.updater = newUpdater(e.table, digestOfAll(d.batches, e.table.Digest))
	}
	s.dropDataset()

	if s.stage("keyed/update-100k") {
		field := updatesOf(engines, large)
		spareDuckDB(field)
		if err := s.race(field...); err != nil {
			return err
		}
		s.recordKeyed("update "+report.Count(large)+" random rows", large, field, largeUpdateComparisons, lanceUpdateNote)
	}
	if s.stage("keyed/update-1k") {
		field := updatesOf(engines, small)
		if err := s.race(field...); err != nil {
			return err
		}
		s.recordKeyed("update "+report.Count(small)+" random rows", small, field, smallUpdateComparisons, lanceUpdateNote)
	}
	if s.stage(readStage) {
		if err := s.measureReadBack(engines, small, large); err != nil {
			return err
		}
	}
	var checks errgroup.Group
	for _, e := range engines {
		checks.Go(e.check)
	}
	return checks.Wait()
}

// What Lance leaves undone, to be printed beside its figures.
const (
	lanceLoadNote   = "it checks no keys"
	lanceUpdateNote = "its feed has no before images"
)

func (s *session) loadKeyed(engines []*keyedEngine, d *dataset) error {
	var field []*contender
	for _, e := range engines {
		field = append(field, e.loads(d))
	}
	if !s.stage("keyed/load") {
		return s.warmUp(field...)
	}
	spareDuckDB(field)
	if err := s.race(field...); err != nil {
		return err
	}
	s.recordKeyed("keyed load of "+report.Count(d.rows)+" rows", d.rows, field, loadComparisons, lanceLoadNote)
	return nil
}

func updatesOf(engines []*keyedEngine, n int) (field []*contender) {
	for _, e := range engines {
		field = append(field, e.updates(n))
	}
	return field
}

// spareDuckDB gives DuckDB one round of a stage in which it is the slowest, and no target rests on it.
func spareDuckDB(field []*contender) {
	for _, c := range named(field, peer.DuckDB) {
		c.mostRounds = 1
	}
}

func named(field []*contender, name string) []*contender {
	return slices.DeleteFunc(slices.Clone(field), func(c *contender) bool { return c.name != name })
}

// recordKeyed records those comparisons whose engines ran, in a race of so many rows a round.
func (s *session) recordKeyed(work string, rows int, field []*contender, comparisons []comparison, lanceNote string) {
	for _, c := range comparisons {
		ours := named(field, c.ours)[0]
		rivals := named(field, c.against)
		if len(rivals) == 0 {
			continue
		}
		title := work + ": " + c.ours + " against " + c.against
		f := speed{title, float64(rows), "rows/s", c.atLeast}.figure(ours, rivals...)
		if c.against == peer.Lance {
			f.Note = lanceNote
		}
		s.record(f)
		if c.against == offName {
			s.record(bytesStored(work+": bytes stored, "+c.ours, ours, rivals[0], c.bytesAtMost))
		}
	}
}

// bytesStored compares what two contenders stored in their last rounds.
func bytesStored(title string, ours, baseline *contender, atMost float64) report.Figure {
	return report.Figure{
		Title:    title,
		Unit:     "MB",
		Ours:     report.Reading{Name: ours.name, Value: float64(ours.bytes()) / 1e6},
		Baseline: report.Reading{Name: baseline.name, Value: float64(baseline.bytes()) / 1e6},
		Target:   report.Target{AtMost: atMost},
	}
}
