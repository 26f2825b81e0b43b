package main

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"strconv"

	"github.com/cowseg/cowseg/bench/report"
	"github.com/cowseg/cowseg/internal/test/workload"
)

const (
	tabletMonths  = 12
	tabletPeakMiB = 1536 // the most that a load with --memory 1GiB may take
)

func wideByMonth(rows int) workload.Generator {
	return workload.Wide107ByMonth(seed, "", rows, tabletMonths)
}

// tabletBuckets shrinks with -scale, since a tablet costs a file however few rows it has.
func (s *session) tabletBuckets() int { return min(max(s.scaled(128), 2), 128) }

// flatLoad loads rows of wideByMonth. It has one round, which takes a minute or more.
func (s *session) flatLoad(name string, files []arrowFile, flags ...string) *commandLoad {
	l := s.commandLoad(files, append(flags, "--key", "trace_id,ts", "--binlog", "linked", "--memory", "1GiB")...)
	l.name = name
	l.mostRounds = 1
	return l
}

// tabletLoad is flatLoad into months and buckets.
func (s *session) tabletLoad(name string, files []arrowFile) *commandLoad {
	return s.flatLoad(name, files, "--partition-by", "month(ts)", "--buckets", strconv.Itoa(s.tabletBuckets()), "--bucket-by", "trace_id")
}

// measureTablets loads ten million rows into a table of months and buckets, and then updates it.
func measureTablets(s *session) error {
	s.dropDataset()
	rows := s.scaled(10_000_000)
	files, err := s.writeArrowFiles(wideByMonth(rows), sequence(rows))
	if err != nil {
		return err
	}
	large := s.tabletLoad("in time order", files)
	if s.stage("tablets/load") {
		err = s.compareTabletLoads(large, files)
	} else {
		err = errors.Join(s.warmUp(&large.contender), removeInput(files))
	}
	if err != nil {
		return err
	}
	if s.stage("tablets/updates") {
		return s.compareTabletUpdates(large)
	}
	return s.checkAndRemove(large)
}

// compareTabletLoads removes the files, and leaves only the table of ordered, which it has not checked.
func (s *session) compareTabletLoads(ordered *commandLoad, files []arrowFile) error {
	rows := int(ordered.digest.Rows)
	title := fmt.Sprintf("load of %s rows into %d months of %d buckets", report.Count(rows), tabletMonths, s.tabletBuckets())
	flat := s.flatLoad("a flat table", files)
	if err := s.race(&flat.contender, &ordered.contender); err != nil {
		return err
	}
	if err := errors.Join(s.recordTabletLoad(title, ordered, flat, 0.6), removeInput(files), s.checkAndRemove(flat)); err != nil {
		return err
	}

	// The shuffled input is written only now, because memory has no room for both.
	files, err := s.writeArrowFiles(wideByMonth(rows), rand.New(rand.NewPCG(seed, 0)).Perm(rows))
	if err != nil {
		return err
	}
	shuffled := s.tabletLoad("in random order", files)
	if err := s.race(&shuffled.contender); err != nil {
		return err
	}
	return errors.Join(s.recordTabletLoad(title, shuffled, flat, 0), removeInput(files), s.checkAndRemove(shuffled))
}

// recordTabletLoad records a load's speed against that of flat, the files that it made, and its peak.
func (s *session) recordTabletLoad(title string, l, flat *commandLoad, atLeast float64) error {
	segments, err := segmentFiles(l.dir)
	if err != nil {
		return err
	}
	title += ", " + l.name
	alone := func(value float64) report.Reading {
		return report.Reading{Name: report.Us, Value: value, Rounds: len(l.laps)}
	}
	s.record(speed{title, float64(l.digest.Rows), "rows/s", atLeast}.figure(&l.contender, &flat.contender))
	s.record(report.Figure{Title: title + ": segments", Unit: "files", Ours: alone(float64(len(segments)))})
	if l.peak > 0 {
		s.record(report.Figure{
			Title: title + ": peak RSS, --memory 1GiB", Unit: "MiB",
			Ours: alone(float64(l.peak) / (1 << 20)), Target: report.Target{AtMost: tabletPeakMiB},
		})
	}
	return nil
}

// checkAndRemove compares a table with its input, and frees its disk for the next.
func (s *session) checkAndRemove(l *commandLoad) error {
	t, err := s.openTable(l.dir)
	if err != nil {
		return err
	}
	return errors.Join(t.checkRows(l.digest), t.Close(), remove(l.dir))
}

// compareTabletUpdates updates the large table and two of a tenth of its rows, one of them flat.
func (s *session) compareTabletUpdates(large *commandLoad) error {
	rows := s.scaled(1_000_000)
	files, err := s.writeArrowFiles(wideByMonth(rows), sequence(rows))
	if err != nil {
		return err
	}
	small := s.tabletLoad("tablets", files)
	flat := s.flatLoad("flat", files)
	if err := errors.Join(s.warmUp(&small.contender, &flat.contender), removeInput(files)); err != nil {
		return err
	}

	// Every table starts with its segments in the page cache, whichever was loaded last.
	n := min(1000, rows)
	var field []*contender
	var checks []func() error
	for _, l := range []*commandLoad{large, small, flat} {
		t, err := s.openTable(l.dir)
		if err == nil {
			err = readAll(l.dir)
		}
		if err != nil {
			return err
		}
		loaded := int(l.digest.Rows)
		u := newUpdaterOf(wideByMonth(loaded), t, l.digest)
		field = append(field, u.contender(report.Count(loaded)+" rows", n))
		checks = append(checks, func() error { return t.checkRows(u.want.Rows) })
	}
	if err := errors.Join(s.warmUp(field...), s.race(field...)); err != nil {
		return err
	}

	title := "update " + report.Count(n) + " random rows, linked, of "
	layout := fmt.Sprintf("%d months of %d buckets", tabletMonths, s.tabletBuckets())
	s.record(milliseconds(title+layout+" with ten times the rows", 2).figure(field[0], field[1]))
	s.record(report.Figure{Title: title + "a flat table", Unit: "ms", Ours: field[2].reading(1e3 * median(field[2].seconds()))})
	return errors.Join(checks[0](), checks[1](), checks[2]())
}
