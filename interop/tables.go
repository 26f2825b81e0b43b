package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"path/filepath"
	"slices"

	"github.com/cowseg/cowseg/binlog"
	"github.com/cowseg/cowseg/block"
	"github.com/cowseg/cowseg/column"
	"github.com/cowseg/cowseg/flush"
	"github.com/cowseg/cowseg/internal/hook"
	"github.com/cowseg/cowseg/internal/test/testkit"
	"github.com/cowseg/cowseg/segment"
	"github.com/cowseg/cowseg/storage"
	"github.com/cowseg/cowseg/table"
)

// writeTables writes NAME/table, and beside it what cowseg reads there:
// NAME/version-N.json for each version kept, and NAME/changes.json if the table
// has a change feed. If that does not reach back to the oldest version,
// NAME/changes-since.txt has the version after which it begins.
func writeTables(ctx context.Context, r *rand.Rand, values distribution, dir string) error {
	const narrowFields = "id int64 not null, seq int32, price float64, note string"
	flat, flatErr := keyed(flatFields)
	nested, nestedErr := keyed(nestedFields)
	narrow, narrowErr := keyed(narrowFields)
	sorted, sortedErr := keyed(clusteredFields)
	keyless, keylessErr := block.ParseSchema(narrowFields)
	dated, datedErr := block.ParseSchema(datedFields)
	altered, alteredErr := keyed(alteredFields)
	if err := errors.Join(alteredErr, datedErr, flatErr, nestedErr, narrowErr, sortedErr, keylessErr); err != nil {
		return err
	}
	sequenced, err := narrow.WithSequence("seq")
	if err != nil {
		return err
	}

	datedKeyed, err := dated.WithKey("id", "sold")
	if err != nil {
		return err
	}
	monthly := flush.Layout{PartitionBy: "sold", Unit: flush.ByMonth, Buckets: 2, BucketBy: []string{"id"}}

	// Each table is made, taken through its commits, and then read back by cowseg.
	for _, c := range []struct {
		name string
		def  table.Definition
		rows int
		tell func(*story)
	}{
		{"flat", table.Definition{Schema: flat}, 400, (*story).everything},
		{"nested", table.Definition{Schema: nested, Codec: segment.Zstd}, 400, (*story).everything},
		{"sequenced", table.Definition{Schema: sequenced}, 400, (*story).everything},
		{"linked-flat", table.Definition{Schema: flat, Binlog: binlog.Linked}, 400, (*story).everything},
		{"linked-sequenced", table.Definition{Schema: sequenced, Binlog: binlog.Linked}, 400, (*story).everything},
		{"linked-large", table.Definition{Schema: narrow, Binlog: binlog.Linked}, 70_000, (*story).scatteredDeletes},
		{"binlog-after", table.Definition{Schema: narrow, Binlog: binlog.After}, 400, (*story).everything},
		{"binlog-off", table.Definition{Schema: narrow, Binlog: binlog.Off}, 400, (*story).everything},
		{"format-1", table.Definition{Schema: narrow}, 400, (*story).everything},
		{"upgraded", table.Definition{Schema: narrow}, 400, (*story).upgrade},
		{"repaired", table.Definition{Schema: narrow, Binlog: binlog.After}, 400, (*story).repair},
		{"keyless", table.Definition{Schema: keyless}, 400, (*story).appends},
		{"tablets", table.Definition{Schema: datedKeyed, Layout: monthly}, 100, (*story).updatesAcrossMonths},
		{"linked-tablets", table.Definition{Schema: datedKeyed, Layout: monthly, Binlog: binlog.Linked}, 100, (*story).updatesAcrossMonths},
		{"keyless-tablets", table.Definition{Schema: dated, Layout: monthly}, 100, (*story).appendsAcrossMonths},
		{"large", table.Definition{Schema: narrow}, 70_000, (*story).scatteredDeletes},
		{"checkpointed", table.Definition{Schema: narrow}, 20, (*story).manyCommits},
		{"clustered", table.Definition{Schema: sorted}, 12 * filterGroupRows, (*story).twelveSegments},
		{"life-rows", table.Definition{Schema: sequenced}, 400, (*story).rewrites},
		{"life-rows-linked", table.Definition{Schema: sequenced, Binlog: binlog.Linked}, 400, (*story).rewrites},
		{"life-months", table.Definition{Schema: datedKeyed, Layout: monthly}, 100, (*story).dropsAMonth},
		{"life-months-keyless", table.Definition{Schema: dated, Layout: monthly}, 100, (*story).dropsAMonth},
		{"life-columns", table.Definition{Schema: altered}, 400, (*story).changesColumns},
		{"life-erased", table.Definition{Schema: narrow}, 400, (*story).forgets},
	} {
		st := &story{ctx: ctx, r: r, values: values, rows: c.rows, store: storage.NewLocal(filepath.Join(dir, c.name, "table"))}
		creating := ctx
		if c.name == "format-1" || c.name == "upgraded" {
			creating = hook.WithFormat1(ctx)
		}
		st.table, err = table.Create(creating, st.store, c.def, table.Options{})
		if err != nil {
			return err
		}
		c.tell(st)
		if st.err == nil {
			st.err = st.record(storage.NewLocal(filepath.Join(dir, c.name)))
		}
		if err := errors.Join(st.err, st.table.Close()); err != nil {
			return fmt.Errorf("table %s: %w", c.name, err)
		}
	}
	return nil
}

// A story makes the commits of one table, and keeps the first error.
type story struct {
	ctx    context.Context
	r      *rand.Rand
	values distribution
	store  storage.Store
	table  *table.Table
	rows   int
	lost   []int64 // the versions that a repair gave up
	// feedSince, unless 0, is the last version that renamed or widened a column. No other engine can
	// read the change feed across it.
	feedSince int64
	err       error
}

// check notes err, and reports whether all has gone well so far.
func (st *story) check(err error) bool {
	if st.err == nil {
		st.err = err
	}
	return st.err == nil
}

// everything makes each kind of commit that a table with a key can have.
func (st *story) everything() {
	n := st.rows
	st.load(table.LoadOptions{Label: "first"}, st.pick(0, n, 1), 0)
	st.load(table.LoadOptions{Source: "queue", Offset: 7}, st.pick(n/2, 2*n, 3), 0)
	st.load(table.LoadOptions{}, st.pick(0, 2*n, 7), 1)     // deletes only, some of absent keys
	st.load(table.LoadOptions{}, st.pick(9*n, 10*n, 50), 1) // changes no row
	repeats := slices.Concat(st.pick(0, 2*n, 5), st.pick(0, 2*n, 2), st.pick(0, 2*n, 5))
	st.load(table.LoadOptions{MemtableSize: 16 << 10}, repeats, 0.3)
	names := st.table.Schema().Names()
	st.load(table.LoadOptions{Columns: []string{"id", names[2], names[len(names)-1]}}, st.pick(0, 2*n, 11), 0)

	_, err := st.table.AddColumns(st.ctx, block.Field{Name: "added", Type: column.String.Type(), Nullable: true})
	st.check(err)
	st.load(table.LoadOptions{}, st.pick(0, 3*n, 13), 0.2)
	// This one only appends, and so has no cdc action. With a sequence column, some of its
	// segments hold a tombstone and no row.
	st.load(table.LoadOptions{MemtableSize: 1}, st.pick(20*n, 20*n+10, 1), 0.5)
	st.compact()
	st.load(table.LoadOptions{}, slices.Concat(st.pick(0, 3*n, 1), st.pick(20*n, 20*n+10, 1)), 1) // empties the table
	st.load(table.LoadOptions{}, st.pick(0, n, 2), 0)
}

// upgrade has inserts and small updates on both sides of an upgrade, which moves inline vectors.
func (st *story) upgrade() {
	n := st.rows
	st.load(table.LoadOptions{}, st.pick(0, n, 1), 0)
	st.load(table.LoadOptions{}, st.pick(0, n, 30), 0.3)
	_, _, err := st.table.Upgrade(st.ctx)
	st.check(err)
	st.load(table.LoadOptions{}, st.pick(n, 2*n, 1), 0)
	st.load(table.LoadOptions{}, st.pick(0, 2*n, 70), 0.3)
}

// repair loses a commit, every deletion vector and the last segment, and goes on after a repair.
func (st *story) repair() {
	n := st.rows
	st.load(table.LoadOptions{}, st.pick(0, n, 1), 0)
	st.load(table.LoadOptions{}, st.pick(0, n, 7), 0.3)
	st.load(table.LoadOptions{}, st.pick(n, 2*n, 1), 0)
	st.load(table.LoadOptions{}, st.pick(n, 2*n, 5), 0.3)
	st.load(table.LoadOptions{}, st.pick(2*n, 3*n, 1), 0)
	snapshot, err := st.table.Snapshot(st.ctx)
	if !st.check(err) {
		return
	}
	segments := snapshot.Describe().Segments
	snapshot.Close()
	lost := []string{"_delta_log/00000000000000000002.json", segments[len(segments)-1].Name}
	for f, err := range st.store.List(st.ctx, "data/deletion_vector_", "") {
		st.check(err)
		lost = append(lost, f.Name)
	}
	for _, name := range lost {
		st.check(st.store.Remove(st.ctx, name))
	}
	result, err := table.Repair(st.ctx, st.store, table.RepairOptions{})
	st.check(err)
	st.lost = result.LostVersions
	st.load(table.LoadOptions{}, st.pick(0, 3*n, 3), 0.3)
}

func (st *story) appends() {
	st.load(table.LoadOptions{}, st.pick(0, st.rows, 1), 0)
	st.load(table.LoadOptions{}, st.pick(0, st.rows, 2), 0)
	st.compact()
}

// scatteredDeletes makes a bitmap of several containers, kept in a file.
func (st *story) scatteredDeletes() {
	st.load(table.LoadOptions{}, st.pick(0, st.rows, 1), 0)
	st.load(table.LoadOptions{}, st.pick(0, st.rows, 9), 0.9)
}

// manyCommits makes readers start from a checkpoint, and vacuums.
func (st *story) manyCommits() {
	const checkpointInterval = 32
	for i := range checkpointInterval + 3 {
		st.load(table.LoadOptions{Label: fmt.Sprint("load-", i)}, st.pick(i%7, st.rows, 1+i%5), 0.2)
		if i == checkpointInterval-10 {
			st.compact()
			_, err := st.table.Vacuum(st.ctx, 0, table.VacuumOptions{})
			st.check(err)
		}
	}
}

func (st *story) compact() {
	_, err := st.table.Compact(st.ctx, table.CompactOptions{Full: true})
	st.check(err)
}

// pick returns random rows whose ids begin at first, rise by step and stay below end.
func (st *story) pick(first, end, step int) []row {
	rows := makeRows(st.r, st.table.Schema(), (end-first+step-1)/step, st.values)
	for i := range rows {
		rows[i][0] = column.IntValue(int64(first + i*step))
	}
	return rows
}

// load commits rows, each of which is a delete with the given probability.
func (st *story) load(opts table.LoadOptions, rows []row, deleteShare float64) {
	l, err := st.table.Begin(st.ctx, opts)
	if !st.check(err) {
		return
	}
	defer l.Close()
	for batch := range slices.Chunk(rows, 100) {
		if !st.check(st.apply(l, opts.Columns, batch, deleteShare)) {
			return
		}
	}
	_, err = l.Commit(st.ctx)
	st.check(err)
}

func (st *story) apply(l *table.Load, columns []string, rows []row, deleteShare float64) error {
	s := st.table.Schema()
	whole, err := block.FromRows(s, rows...)
	if err != nil {
		return err
	}
	defer whole.Release()
	if columns != nil {
		s, err = s.Project(columns...)
		if err != nil {
			return err
		}
	}
	b, err := whole.View().Conform(s)
	if err != nil {
		return err
	}
	defer b.Release()
	deletes := make([]bool, len(rows))
	for i := range deletes {
		deletes[i] = st.r.Float64() < deleteShare
	}
	return l.Apply(st.ctx, b.View(), deletes)
}

// record writes what cowseg reads from the table.
func (st *story) record(out storage.Store) error {
	for version := range st.table.Version() + 1 {
		if slices.Contains(st.lost, version) {
			continue
		}
		if err := st.recordVersion(out, version); err != nil && !errors.Is(err, table.ErrExpired) {
			return err
		}
	}
	if !st.table.Definition().Binlog.HasBeforeImages() {
		return nil
	}
	scanner := table.NewScanner(table.ScannerOptions{})
	defer scanner.Close()
	var from table.Position
	if st.feedSince > 0 {
		from = table.Since(st.feedSince)
		if err := out.Put(st.ctx, "changes-since.txt", fmt.Append(nil, st.feedSince)); err != nil {
			return err
		}
	}
	if err := scanner.Add(st.ctx, "table", st.table, from); err != nil {
		return err
	}
	schema, _ := scanner.Schema("table")
	var rows []row
	for {
		batch, err := scanner.Poll(st.ctx)
		if errors.Is(err, io.EOF) {
			return writeExpected(st.ctx, out, "changes", schema.Fields(), rows)
		}
		if err != nil {
			return err
		}
		records := testkit.Rows(batch.Block.View())
		if st.table.Definition().Binlog == binlog.Linked {
			unpair(records, batch.Ops, schema.Index(block.ChangeType))
		}
		rows = append(rows, records...)
		batch.Block.Release()
	}
}

// unpair makes each update a delete and an insert, as other engines see it in a linked binlog.
func unpair(records []row, ops []binlog.Op, changeType int) {
	for i, op := range ops {
		seen := binlog.Insert
		if op.IsBefore() {
			seen = binlog.Delete
		}
		records[i][changeType] = column.StringValue(seen.String())
	}
}

func (st *story) recordVersion(out storage.Store, version int64) error {
	snapshot, err := st.table.SnapshotAt(st.ctx, version)
	if err != nil {
		return err
	}
	defer snapshot.Close()
	var rows []row
	for b, err := range snapshot.Scan(st.ctx, table.ScanOptions{}) {
		if err != nil {
			return err
		}
		rows = append(rows, testkit.Rows(b.View())...)
		b.Release()
	}
	return writeExpected(st.ctx, out, fmt.Sprint("version-", version), snapshot.Schema().Fields(), rows)
}
