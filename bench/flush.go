package main

import (
	"errors"
	"runtime"

	"github.com/cowseg/cowseg/bench/peer"
	"github.com/cowseg/cowseg/bench/report"
	"github.com/cowseg/cowseg/binlog"
	"github.com/cowseg/cowseg/flush"
	"github.com/cowseg/cowseg/table"
)

// newKeys is a contender that loads d into a new table in dir each round,
// pinned to so many cores, with a worker on each.
func (s *session) newKeys(name string, d *dataset, dir string, mode binlog.Mode, cores int) *contender {
	pool := s.newPool(cores)
	return &contender{name: name, run: func(round int) (l lap, err error) {
		if err := s.cores.pin(cores); err != nil {
			return l, err
		}
		t, err := s.createTable(dir, table.Definition{Schema: d.schema(), Binlog: mode}, table.Options{Pool: pool})
		if err != nil {
			return l, err
		}
		defer func() { err = errors.Join(err, t.Close(), remove(dir)) }()
		l.elapsed, err = t.Upsert(d.batches)
		if err != nil {
			return l, err
		}
		l.bytes, err = sizeOf(dir)
		if err != nil || round > 0 {
			return l, err
		}
		return l, t.checkLoaded(d)
	}}
}

// checkLoaded checks a table that has had one load, of d.
func (t ourTable) checkLoaded(d *dataset) error {
	got, err := t.Contents()
	if err != nil {
		return err
	}
	want := peer.Contents{Rows: d.digest}
	if t.Definition().Binlog != binlog.Off {
		want.Records = d.digest.Rows
	}
	return checkContents(got, want)
}

// newPool returns a pool that lasts until the measure ends.
func (s *session) newPool(workers int) *flush.Pool {
	pool := flush.NewPool(flush.PoolOptions{Workers: workers})
	s.afterwards(pool.Close)
	return pool
}

// measureCores times the whole flush: sort, gather, encode, both files.
func measureCores(s *session) error {
	d, err := s.wide(s.scaled(memtableRows))
	if err != nil {
		return err
	}
	two := s.newKeys("two cores", d, s.inMemory(), binlog.Full, 2)
	one := s.newKeys("one core", d, s.inMemory(), binlog.Full, 1)
	if err := s.race(two, one); err != nil {
		return err
	}
	s.record(speed{"flush on two cores", d.megabytes(), "MB/s", 1.8}.figure(two, one))
	return nil
}

// measureBinlog times a load of new keys on tmpfs, where no wait for the disk hides the binlog's work.
func measureBinlog(s *session) error {
	d, err := s.wide(s.scaled(memtableRows))
	if err != nil {
		return err
	}
	full := s.newKeys(fullName, d, s.inMemory(), binlog.Full, 2)
	off := s.newKeys(offName, d, s.inMemory(), binlog.Off, 2)
	linked := s.newKeys(linkedName, d, s.inMemory(), binlog.Linked, 2)
	if err := s.race(full, off, linked); err != nil {
		return err
	}
	for _, on := range []*contender{full, linked} {
		s.record(speed{"new keys on tmpfs: " + on.name + " against " + off.name, d.megabytes(), "MB/s", 0.9}.figure(on, off))
	}
	return nil
}

// measureHeap counts what the whole process allocates during each of a series
// of loads on one pool, once two have filled the buffer pools.
func measureHeap(s *session) error {
	const warmUps = 2
	d, err := s.wide(s.scaled(memtableRows))
	if err != nil {
		return err
	}
	pool := s.newPool(2)
	dir := s.inMemory()
	var shares []float64
	for round := range warmUps + s.rounds {
		t, err := s.createTable(dir, table.Definition{Schema: d.schema()}, table.Options{Pool: pool})
		if err != nil {
			return err
		}
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		err = t.load(d.batches)
		runtime.ReadMemStats(&after)
		shares = append(shares, 100*float64(after.TotalAlloc-before.TotalAlloc)/float64(d.bytes))
		if err == nil && round == warmUps+s.rounds-1 {
			err = t.checkLoaded(d)
		}
		if err := errors.Join(err, t.Close(), remove(dir)); err != nil {
			return err
		}
	}
	s.record(report.Figure{
		Title: "heap allocated in a steady flush, over the input's bytes", Unit: "%",
		Ours:   report.Reading{Name: report.Us, Value: median(shares[warmUps:]), Rounds: s.rounds},
		Target: report.Target{AtMost: 10},
	})
	return nil
}
