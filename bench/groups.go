package main

import (
	"errors"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/cowseg/cowseg/bench/peer"
	"github.com/cowseg/cowseg/bench/report"
	"github.com/cowseg/cowseg/block"
	"github.com/cowseg/cowseg/internal/test/workload"
	"github.com/cowseg/cowseg/table"
)

const groupSenders, rowsPerCall = 32, 10

// smallCalls is the work of one round: the rows of each call, all with new keys.
type smallCalls []block.View

// callTaker is a contender that takes small calls, with the latency of each in milliseconds.
type callTaker struct {
	*contender
	latencies []float64
}

// measureGroups has many senders make small durable calls, each as soon as its last is answered.
func measureGroups(s *session) error {
	numbers := make([]int, groupSenders*max(2, s.scaled(50))*rowsPerCall)
	for i := range numbers {
		numbers[i] = i
	}
	var calls smallCalls
	for rows := range slices.Chunk(numbers, rowsPerCall) {
		b := workload.Narrow(seed).Pick(rows)
		defer b.Release()
		calls = append(calls, b.View())
	}

	// All contenders take the same calls into an empty table, so that they store the same.
	grouped := s.ourCallTaker(report.Us, "in a group", calls, func(t ourTable) (func(block.View) error, error) {
		group, err := t.NewGroup(table.GroupOptions{})
		return func(rows block.View) error {
			_, err := group.Write(s.ctx, rows)
			return err
		}, err
	})
	apart := s.ourCallTaker("one load each", "", calls, func(t ourTable) (func(block.View) error, error) {
		return func(rows block.View) error { return t.load([]block.View{rows}) }, nil
	})
	field := []*contender{grouped.contender, apart.contender}
	rivals := []*callTaker{apart}
	if !s.alone {
		pebble := s.pebbleCallTaker(calls)
		field = append(field, pebble.contender)
		rivals = append(rivals, pebble)
	}
	if err := s.race(field...); err != nil {
		return err
	}

	for _, rival := range rivals {
		title := "32 senders of 10 rows, against " + rival.name
		rate := speed{title: title + ": rate", work: float64(len(calls)), unit: "calls/s"}
		if rival == apart {
			rate.atLeast = 10
		}
		s.record(rate.figure(grouped.contender, rival.contender))
		s.record(latencyFigure(title+": latency, median", 50, grouped, rival))
		s.record(latencyFigure(title+": latency, 99th percentile", 99, grouped, rival))
	}
	return nil
}

func latencyFigure(title string, percent int, ours, rival *callTaker) report.Figure {
	return report.Figure{
		Title: title, Unit: "ms",
		Ours:     ours.reading(percentile(ours.latencies, percent)),
		Baseline: rival.reading(percentile(rival.latencies, percent)),
	}
}

// ourCallTaker gives each round a new table, for which open returns the way to make a call.
func (s *session) ourCallTaker(name, settings string, calls smallCalls, open func(ourTable) (func(block.View) error, error)) *callTaker {
	c := &callTaker{contender: &contender{name: name, settings: settings}}
	c.run = func(int) (l lap, err error) {
		t, err := s.createTable(s.onDisk(), table.Definition{Schema: calls[0].Schema()}, table.Options{Compactor: table.NewCompactor(1)})
		if err != nil {
			return l, err
		}
		defer func() { err = errors.Join(err, t.Close()) }()
		call, err := open(t)
		if err != nil {
			return l, err
		}
		l.elapsed, err = s.timeOurs(func() error {
			return c.sendAll(len(calls), func(i int) error { return call(calls[i]) })
		})
		if err != nil {
			return l, err
		}
		return l, calls.check(t)
	}
	return c
}

func (s *session) pebbleCallTaker(calls smallCalls) *callTaker {
	c := &callTaker{contender: &contender{name: pebbleName, settings: "synced batches", peer: true}}
	c.run = func(int) (l lap, err error) {
		t, err := peer.NewPebbleTable(s.onDisk(), peer.PebbleSettings{Tuned: true})
		if err != nil {
			return l, err
		}
		defer func() { err = errors.Join(err, t.Close()) }()
		batches := make([]func() error, len(calls))
		for i, rows := range calls {
			batches[i] = t.SyncedBatch(rows)
		}
		l.elapsed, err = timePeer(func() error {
			return c.sendAll(len(calls), func(i int) error { return batches[i]() })
		})
		if err != nil {
			return l, err
		}
		return l, calls.check(t)
	}
	return c
}

// sendAll shares n calls among the senders, and notes how long each took.
func (c *callTaker) sendAll(n int, call func(i int) error) error {
	latencies := make([]float64, n)
	var senders errgroup.Group
	for sender := range groupSenders {
		senders.Go(func() error {
			for i := sender; i < n; i += groupSenders {
				start := time.Now()
				if err := call(i); err != nil {
					return err
				}
				latencies[i] = 1e3 * time.Since(start).Seconds()
			}
			return nil
		})
	}
	err := senders.Wait()
	c.latencies = append(c.latencies, latencies...)
	return err
}

// check compares a table and its log with the rows of all the calls.
func (calls smallCalls) check(t peer.Keyed) error {
	got, err := t.Contents()
	if err != nil {
		return err
	}
	rows := digestOfAll(calls, t.Digest)
	return checkContents(got, peer.Contents{Rows: rows, Records: rows.Rows})
}
