package main

import (
	"slices"
	"time"

	"github.com/cowseg/cowseg/block"
	"github.com/cowseg/cowseg/column"
	"github.com/cowseg/cowseg/segment"
	"github.com/cowseg/cowseg/table"
)

// The tables of these stories are named life-…, and every engine reads each of their versions.

// alteredFields has a column for each kind of widening.
const alteredFields = `id int32 not null, small int16, ratio float32, price decimal(9,2), count uint32,
	note string, gone string`

// rewrites changes rows in each way but a plain load. The table has a key and a sequence column.
func (st *story) rewrites() {
	n := st.rows
	first := st.pick(0, n, 1)
	st.load(table.LoadOptions{}, first, 0)
	st.load(table.LoadOptions{SkipUnchanged: true}, slices.Concat(first[:n/2], st.pick(n/2, 2*n, 3)), 0.1)
	st.loadPartialRows(st.pick(0, 2*n, 5))
	st.deleteWhere("price < 0")
	st.load(table.LoadOptions{Replace: true}, slices.Concat(first[n/4:n/2], st.pick(n/2, 3*n, 4)), 0)
	st.restore(2)
	st.deleteWhere()
}

// dropsAMonth deletes whole segments and single rows, of a table without a key too, and brings them back.
func (st *story) dropsAMonth() {
	st.load(table.LoadOptions{}, st.pickDated(0, st.rows, 1), 0)
	st.deleteWhere("sold >= 2026-03-01", "sold < 2026-04-01")
	st.deleteWhere("id < 20")
	st.restore(1)
	st.load(table.LoadOptions{Replace: true}, st.pickDated(0, st.rows, 3), 0)
}

// changesColumns alters a table that has hidden rows in each way, and goes on loading.
func (st *story) changesColumns() {
	n := st.rows
	st.load(table.LoadOptions{}, st.pick(0, n, 1), 0)
	st.load(table.LoadOptions{}, st.pick(0, 2*n, 3), 0.3)
	st.alter(table.AlterOptions{Drop: []string{"gone"}})
	// The name comes back while live files still have the values of the column that was dropped.
	st.alter(table.AlterOptions{Add: []block.Field{{Name: "gone", Type: column.Int64.Type(), Nullable: true}}})
	st.alter(table.AlterOptions{Rename: map[string]string{"note": "remark", "small": "note"}})

	wider, err := block.ParseSchema("id int64, note int64, ratio float64, price decimal(30,4), count uint64")
	if !st.check(err) {
		return
	}
	types := map[string]column.Type{}
	for _, f := range wider.Fields() {
		types[f.Name] = f.Type
	}
	st.alter(table.AlterOptions{Widen: types})
	st.feedSince = st.table.Version()

	st.alter(table.AlterOptions{Indexes: []string{"remark"}, Blooms: []string{"count"}})
	st.load(table.LoadOptions{}, st.pick(0, 3*n, 5), 0.3)
}

// forgets erases some rows, with the commits that knew of them, and goes on.
func (st *story) forgets() {
	n := st.rows
	st.load(table.LoadOptions{}, st.pick(0, n, 1), 0)
	st.deleteWhere("id < 10")
	_, err := st.table.Compact(st.ctx, table.CompactOptions{Purge: true})
	st.check(err)
	_, err = st.table.Vacuum(st.ctx, 0, table.VacuumOptions{LogRetain: new(time.Duration(0))})
	st.check(err)
	st.load(table.LoadOptions{}, st.pick(0, 2*n, 7), 0.3)
}

func (st *story) alter(opts table.AlterOptions) {
	_, err := st.table.Alter(st.ctx, opts)
	st.check(err)
}

func (st *story) restore(version int64) {
	_, err := st.table.Restore(st.ctx, version, table.RestoreOptions{})
	st.check(err)
}

// deleteWhere deletes the rows that meet all conditions, and so every row if there is none.
func (st *story) deleteWhere(conditions ...string) {
	opts := table.DeleteOptions{All: len(conditions) == 0}
	for _, condition := range conditions {
		filter, err := segment.ParseFilter(st.table.Schema(), condition)
		st.check(err)
		opts.Filters = append(opts.Filters, filter)
	}
	_, err := st.table.Delete(st.ctx, opts)
	st.check(err)
}

// loadPartialRows commits rows of which each lacks any column outside the key by the toss of a coin.
func (st *story) loadPartialRows(rows []row) {
	s := st.table.Schema()
	b, err := block.FromRows(s, rows...)
	if !st.check(err) {
		return
	}
	defer b.Release()
	absent := map[string][]bool{}
	for _, name := range s.Names()[1:] {
		for range rows {
			absent[name] = append(absent[name], st.r.IntN(2) == 0)
		}
	}
	_, err = st.table.WithLoad(st.ctx, table.LoadOptions{PartialRows: true}, func(l *table.Load) error {
		return l.ApplyPartial(st.ctx, b.View(), nil, absent)
	})
	st.check(err)
}
