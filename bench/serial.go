package main

import (
	"bytes"
	"errors"
	"fmt"
	"runtime/trace"
	"time"

	"github.com/cowseg/cowseg/bench/report"
	"github.com/cowseg/cowseg/bench/serialwork"
	"github.com/cowseg/cowseg/table"
)

// manyCores is the machine that the estimate is for.
const manyCores = 16

// measureSerialWork traces loads with a worker for each of many cores, and estimates what those
// cores would gain.
func measureSerialWork(s *session) error {
	wide, err := s.wide(s.scaled(1_000_000))
	if err != nil {
		return err
	}
	if err := s.recordSerialWork("wide107", wide, wide); err != nil {
		return err
	}
	s.dropDataset()
	all, kept := narrowWithKeys(randomKeys(s.scaled(narrowRows)))
	defer all.release()
	defer kept.release()
	return s.recordSerialWork("narrow with random keys", all, kept)
}

// recordSerialWork records the median round of loads of d, of whose rows a table keeps kept.
func (s *session) recordSerialWork(name string, d, kept *dataset) error {
	pool := s.newPool(manyCores)
	dir := s.inMemory()
	var shares, speedUps, limits []float64
	for round := range 1 + s.rounds { // the first only fills the pools of buffers
		t, err := s.createTable(dir, table.Definition{Schema: d.schema()}, table.Options{Pool: pool})
		if err != nil {
			return err
		}
		work, err := s.traceLoad(t, d)
		if err == nil && round == 0 {
			err = t.checkLoaded(kept)
		}
		if err := errors.Join(err, t.Close(), remove(dir)); err != nil {
			return err
		}
		fmt.Fprintf(s.out, "%s: %v of work, %v serial, %v of that on the caller's goroutine\n", name,
			work.Total.Round(time.Millisecond), work.Serial.Round(time.Millisecond), work.Caller.Round(time.Millisecond))
		shares = append(shares, 100*work.Serial.Seconds()/work.Total.Seconds())
		speedUps = append(speedUps, work.SpeedUp(manyCores))
		limits = append(limits, work.Limit(manyCores))
	}
	of := report.Count(d.rows) + " rows of " + name
	s.record(report.Figure{
		Title: "work that only one goroutine can do, in a load of " + of, Unit: "%",
		Ours: report.Reading{Name: report.Us, Value: median(shares[1:]), Rounds: s.rounds},
	})
	s.record(report.Figure{
		Title: fmt.Sprintf("the speed-up that this allows on %d cores if the others idle meanwhile, an estimate", manyCores), Unit: "times",
		Ours:   report.Reading{Name: report.Us, Value: median(speedUps[1:]), Rounds: s.rounds},
		Target: report.Target{AtLeast: 10},
	})
	s.record(report.Figure{
		Title: "the same if the others always have work, an estimate", Unit: "times",
		Ours: report.Reading{Name: report.Us, Value: median(limits[1:]), Rounds: s.rounds},
	})
	return nil
}

func (s *session) traceLoad(t ourTable, d *dataset) (serialwork.Work, error) {
	var events bytes.Buffer
	if err := trace.Start(&events); err != nil {
		return serialwork.Work{}, err
	}
	region := trace.StartRegion(s.ctx, serialwork.CallerRegion)
	err := t.load(d.batches)
	region.End()
	trace.Stop()
	if err != nil {
		return serialwork.Work{}, err
	}
	return serialwork.Read(&events)
}
