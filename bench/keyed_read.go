package main

import (
	"fmt"
	"slices"

	"github.com/cowseg/cowseg/bench/report"
	"github.com/cowseg/cowseg/block"
	"github.com/cowseg/cowseg/table"
)

// fiveColumns are what a narrow consumer reads: the key, the time, an integer, a float and a string.
var fiveColumns = []string{"trace_id", "ts", "count_0", "price_0", "name_0"}

// measureReadBack times updates of each size together with one read of their changes. The linked
// binlog leaves work to the reader that the full one does when it writes.
func (s *session) measureReadBack(engines []*keyedEngine, sizes ...int) error {
	readers := []struct {
		name    string
		columns []string
		atMost  float64 // the time in linked over that in full
	}{{"every column", nil, 1.2}, {"five columns", fiveColumns, 1}}
	engine := func(name string) *keyedEngine {
		return engines[slices.IndexFunc(engines, func(e *keyedEngine) bool { return e.name == name })]
	}
	for _, n := range sizes {
		for _, reader := range readers {
			linked, linkedReads := s.updateAndRead(engine(linkedName), n, reader.columns)
			full, fullReads := s.updateAndRead(engine(fullName), n, reader.columns)
			if err := s.race(linked, full); err != nil {
				return err
			}
			changes := fmt.Sprintf("the changes of %s rows, %s", report.Count(n), reader.name)
			s.record(milliseconds("write and read "+changes, reader.atMost).figure(linked, full))
			s.record(milliseconds("only read "+changes, 0).figure(linkedReads, fullReads))
		}
	}
	return nil
}

// updateAndRead returns a contender that updates n rows and reads these columns of the changes.
// It adds the time of each read alone to the laps of reads.
func (s *session) updateAndRead(e *keyedEngine, n int, columns []string) (both, reads *contender) {
	t := e.table.(ourTable)
	update := e.updater.contender(e.name, n)
	reads = &contender{name: e.name}
	both = &contender{name: e.name, run: func(round int) (lap, error) {
		from, err := t.end()
		if err != nil {
			return lap{}, err
		}
		written, err := update.run(round)
		if err != nil {
			return lap{}, err
		}
		var records int64
		read, err := s.timeOurs(func() error {
			return t.readChanges(s.ctx, from, table.ScannerOptions{Columns: columns}, func(batch table.ChangeBatch) error {
				records += int64(len(batch.Ops))
				return nil
			})
		})
		if err != nil {
			return lap{}, err
		}
		if err := checkCount("records read", records, 2*n); err != nil {
			return lap{}, err
		}
		// The check at the end of the measure covers the values of a read of every column.
		if columns != nil && round == 0 {
			err = t.checkProjection(from, columns)
		}
		reads.laps = append(reads.laps, lap{elapsed: read})
		return lap{elapsed: written.elapsed + read}, err
	}}
	return both, reads
}

// end returns the position after the newest commit.
func (t ourTable) end() (table.Position, error) {
	snapshot, err := t.Snapshot(t.s.ctx)
	if err != nil {
		return table.Position{}, err
	}
	defer snapshot.Close()
	return table.Since(snapshot.Version()), nil
}

// checkProjection checks that a read of some columns gives what a read of all has in them.
func (t ourTable) checkProjection(from table.Position, columns []string) error {
	schema, err := wide107().Schema().Project(columns...)
	if err != nil {
		return err
	}
	var digests [2]tally
	for i, options := range []table.ScannerOptions{{Columns: columns}, {}} {
		err := t.readChanges(t.s.ctx, from, options, func(batch table.ChangeBatch) error {
			return digests[i].addAs(schema, batch.Block.View())
		})
		if err != nil {
			return err
		}
	}
	return checkRows("the changes, in some columns", digests[0].Digest, digests[1].Digest)
}

// addAs adds only the columns of schema.
func (t *tally) addAs(schema *block.Schema, rows block.View) error {
	projected, err := rows.Conform(schema)
	if err != nil {
		return err
	}
	defer projected.Release()
	t.add(projected.View())
	return nil
}
