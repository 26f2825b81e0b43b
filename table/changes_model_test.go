package table_test

import (
	"errors"
	"io"
	"math/rand/v2"
	"slices"

	"github.com/stretchr/testify/require"

	"github.com/cowseg/cowseg/binlog"
	"github.com/cowseg/cowseg/block"
	"github.com/cowseg/cowseg/column"
	"github.com/cowseg/cowseg/flush"
	"github.com/cowseg/cowseg/flush/flushtest"
	"github.com/cowseg/cowseg/internal/test/testkit"
	"github.com/cowseg/cowseg/table"
)

// checkChanges reads a random range and shard in every mode, and compares it with what the
// model has already vouched for: each load's records, and each version's rows.
func (m *modelTable) checkChanges(r *rand.Rand) {
	f := m.anyHandle()
	oldest := f.describe().OldestVersion
	first, _ := slices.BinarySearch(m.versions, oldest)
	if first > 0 && f.Definition().Binlog != binlog.Off {
		require.ErrorIs(m.t, f.refusal(table.Since(m.versions[first-1]), table.ScannerOptions{}), table.ErrExpired)
	}
	kept := m.versions[first:]
	if len(kept) == 0 {
		return
	}
	ends := []int64{kept[r.IntN(len(kept))], kept[r.IntN(len(kept))]}
	since, until, schema := slices.Min(ends), slices.Max(ends), f.Schema()

	var detail, inserts, snapshot []testkit.Row
	lastChange := map[string]int64{}
	for version := since + 1; version <= until; version++ {
		for _, rec := range m.recordsIn(schema, version) {
			row := changeRow(schema, rec, version)
			if detail, lastChange[keyText(schema, row)] = append(detail, row), version; rec.Op == binlog.Insert {
				inserts = append(inserts, row)
			}
		}
	}
	for _, row := range m.rowsIn(schema, since) {
		snapshot = append(snapshot, changeRow(schema, flushtest.Record{Op: binlog.Insert, Row: row}, since))
	}
	net := detail
	if len(schema.Key()) > 0 {
		net = difference(schema, m.rowsIn(schema, since), m.rowsIn(schema, until), lastChange)
	}

	for mode, want := range [][]testkit.Row{table.Detail: detail, table.AppendOnly: inserts, table.MinDelta: net} {
		mode, kept := table.ChangeMode(mode), f.Definition().Binlog
		if kept == binlog.Off || kept == binlog.After && mode == table.MinDelta {
			require.ErrorIs(m.t, f.refusal(table.Since(since), table.ScannerOptions{Mode: mode}), table.ErrBinlogMode)
			continue
		}
		from := table.Since(since)
		if r.IntN(4) == 0 {
			from, want = table.FromSnapshot(since), slices.Concat(snapshot, want)
		}
		shard := table.Shard{Count: 1 + r.IntN(max(f.Definition().Layout.Buckets, 1))}
		shard.Index = r.IntN(shard.Count)
		testkit.RequireRows(m.t, f.rowsOfShard(want, shard), m.readChanges(r, from.Until(until), mode, shard))
	}
}

// rowsOfShard returns the records that are in a shard's buckets.
func (f *fixture) rowsOfShard(records []testkit.Row, shard table.Shard) (own []testkit.Row) {
	if shard.Count == 1 {
		return records
	}
	schema := f.Schema()
	layout := f.Definition().Layout
	layout.PartitionBy = ""
	layout.Unit = flush.ByValue
	hashed := must(schema.Project(layout.BucketBy...))
	for _, record := range records {
		var values testkit.Row
		for _, name := range layout.BucketBy {
			values = append(values, record[schema.Index(name)])
		}
		b := must(block.FromRows(hashed, values))
		if must(layout.Tablets(schema, b.View()))[0].Bucket%shard.Count == shard.Index {
			own = append(own, record)
		}
		b.Release()
	}
	return own
}

// readChanges reads a range in small batches, and now and then starts anew from its token.
func (m *modelTable) readChanges(r *rand.Rand, at table.Position, mode table.ChangeMode, shard table.Shard) (rows []testkit.Row) {
	for {
		s := m.anyHandle().scanner(saved(at), table.ScannerOptions{Mode: mode, Shard: shard, BatchRows: 1 + r.IntN(6), Memory: 1 << (10 + r.IntN(10))})
		for more := true; more; more = r.IntN(6) > 0 {
			b, err := s.Poll(m.t.Context())
			if errors.Is(err, io.EOF) {
				s.Close()
				return rows
			}
			require.NoError(m.t, err)
			rows, at = append(rows, testkit.Rows(b.Block.View())...), b.Position
			b.Block.Release()
		}
		s.Close()
	}
}

// widened returns row with NULL in the columns that were added since.
func widened(schema *block.Schema, row testkit.Row) testkit.Row {
	return slices.Concat(row, make(testkit.Row, schema.Len()-len(row)))
}

func changeRow(schema *block.Schema, rec flushtest.Record, version int64) testkit.Row {
	return append(widened(schema, rec.Row), column.StringValue(rec.Op.String()), column.IntValue(version))
}

func keyText(schema *block.Schema, row testkit.Row) (text string) {
	for _, at := range schema.Key() {
		text += row[at].String() + ","
	}
	return text
}

// difference returns the records, in key order, that turn one list of rows into another.
func difference(schema *block.Schema, from, to []testkit.Row, lastChange map[string]int64) (records []testkit.Row) {
	byKey := func(rows []testkit.Row) map[string]testkit.Row {
		index := map[string]testkit.Row{}
		for _, row := range rows {
			index[keyText(schema, row)] = widened(schema, row)
		}
		return index
	}
	befores, afters := byKey(from), byKey(to)
	for _, row := range testkit.SortByKey(schema, slices.Concat(from, to)) {
		key := keyText(schema, row)
		add := func(op binlog.Op, image testkit.Row) {
			records = append(records, changeRow(schema, flushtest.Record{Op: op, Row: image}, lastChange[key]))
		}
		switch before, after := befores[key], afters[key]; {
		case before == nil:
			add(binlog.Insert, after)
		case after == nil:
			add(binlog.Delete, before)
		case !testkit.SameRow(before, after):
			add(binlog.UpdateBefore, before)
			add(binlog.UpdateAfter, after)
		}
	}
	return records
}
