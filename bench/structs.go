package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/cowseg/cowseg/bench/peer"
	"github.com/cowseg/cowseg/bench/report"
	"github.com/cowseg/cowseg/block"
	"github.com/cowseg/cowseg/block/structs"
	"github.com/cowseg/cowseg/internal/test/workload"
	"github.com/cowseg/cowseg/segment"
	"github.com/cowseg/cowseg/table"
)

// The rows of the struct measures: about 128 MB of wide107, and 64 MB of narrow.
const wideStructs, narrowStructs = memtableRows / 2, 2_000_000

func (s *session) fewNarrow() (*dataset, error) {
	return s.cached("few narrow", func() (*dataset, error) { return pick(workload.Narrow(seed), sequence(s.scaled(narrowStructs))), nil })
}

// asStructs returns a copy of the rows of d.
func asStructs[T any](d *dataset) ([]T, error) {
	rows := make([]T, 0, d.rows)
	for _, b := range d.batches {
		more, err := structs.FromBlock[T](b)
		if err != nil {
			return nil, err
		}
		rows = append(rows, more...)
	}
	return rows, nil
}

func measureStructLoad(s *session) error {
	narrow, err := s.fewNarrow()
	if err != nil {
		return err
	}
	if err := raceStructLoads[narrowRow](s, "narrow", narrow); err != nil {
		return err
	}
	wide, err := s.wide(s.scaled(wideStructs))
	if err != nil {
		return err
	}
	return raceStructLoads[wideRow](s, "wide107", wide)
}

// raceStructLoads loads the same rows as ready blocks, as a slice of structs, and one struct a call.
func raceStructLoads[T any](s *session, name string, d *dataset) error {
	rows, err := asStructs[T](d)
	if err != nil {
		return err
	}
	ready := s.loadBy("ready blocks", d, s.sendBlocks(d.batches))
	slice := s.loadBy("a slice of structs", d, func(l *table.Load) error { return structs.Write(s.ctx, l.Write, l.Schema(), rows...) })
	singly := s.loadBy("one struct a call", d, func(l *table.Load) error {
		return structs.WithWriter(s.ctx, l.Write, l.Schema(), func(w *structs.Writer[T]) error {
			for i := range rows {
				if err := w.Write(s.ctx, rows[i]); err != nil {
					return err
				}
			}
			return nil
		})
	})
	if err := s.race(ready, slice, singly); err != nil {
		return err
	}
	for _, c := range []*contender{slice, singly} {
		s.record(perRow(fmt.Sprintf("load %s as %s", name, c.name), d.rows, 1.5).figure(c, ready))
	}
	return nil
}

// loadBy is a contender that has send give the rows of d to a load, into a new table each round.
func (s *session) loadBy(name string, d *dataset, send func(*table.Load) error) *contender {
	pool := s.newPool(s.threads)
	dir := s.inMemory()
	return &contender{name: name, run: func(round int) (l lap, err error) {
		t, err := s.createTable(dir, table.Definition{Schema: d.schema()}, table.Options{Pool: pool})
		if err != nil {
			return l, err
		}
		defer func() { err = errors.Join(err, t.Close(), remove(dir)) }()
		l.elapsed, err = s.timeOurs(func() error { return t.loadBy(send) })
		if err != nil || round > 0 {
			return l, err
		}
		return l, t.checkLoaded(d)
	}}
}

func measureStructWrite(s *session) error {
	narrow, err := s.fewNarrow()
	if err != nil {
		return err
	}
	if err := raceStructWriters[narrowRow](s, "narrow", narrow); err != nil {
		return err
	}
	wide, err := s.sortedWide()
	if err != nil {
		return err
	}
	return raceStructWriters[wideRow](s, "wide107", wide)
}

// raceStructWriters writes a slice of structs, in key order, to one file with snappy.
func raceStructWriters[T any](s *session, name string, d *dataset) error {
	rows, err := asStructs[T](d)
	if err != nil {
		return err
	}
	ours := s.fileWriter(d, func(path string) (time.Duration, error) {
		return s.timeOurs(func() error {
			return writeFile(path, func(out io.Writer) error { return writeStructs(s.ctx, out, d.schema(), rows) })
		})
	})
	ours.name = report.Us
	field := []*contender{ours}
	for _, t := range []tuning{untuned, selective, plainNumbers} {
		if s.alone {
			break
		}
		settings := writerSettings{t, largeGroups}
		generic := goWriter(parquetGo, func(out io.Writer, layout peer.Layout) error { return peer.WriteStructs(out, rows, layout) })
		c := s.fileWriter(d, func(path string) (time.Duration, error) {
			return generic.write(path, settings.layout(d.schema(), "snappy"))
		})
		c.name = parquetGo + " GenericWriter"
		c.settings = settings.String()
		c.peer = true
		field = append(field, c)
	}
	if err := s.race(field...); err != nil {
		return err
	}
	s.record(speed{"write " + name + " from structs", float64(d.rows), "rows/s", 2.5}.figure(ours, field[1:]...))
	return nil
}

func writeStructs[T any](ctx context.Context, out io.Writer, schema *block.Schema, rows []T) error {
	w, err := segment.NewWriter(out, schema, segment.Options{Codec: segment.Snappy})
	if err != nil {
		return err
	}
	defer w.Abort()
	if err := structs.Write(ctx, func(_ context.Context, b block.View) error { return w.Write(b) }, schema, rows...); err != nil {
		return err
	}
	_, err = w.Finish()
	return err
}
