package flushtest

import (
	"context"
	"slices"

	"github.com/cowseg/cowseg/block"
	"github.com/cowseg/cowseg/block/blocktest"
	"github.com/cowseg/cowseg/column"
)

// PartialRowsEngine is an [Engine] that takes partial rows. [TestEngine] then has some of its loads
// send them.
type PartialRowsEngine interface {
	Engine
	// BeginPartialRows is Begin for a load with [flush.Options.PartialRows].
	BeginPartialRows(ctx context.Context, o LoadOptions) (PartialRowsLoad, error)
}

// PartialRowsLoad is an open load of partial rows.
type PartialRowsLoad interface {
	Load
	// ApplyPartial is [flush.Writer.ApplyPartial]. It borrows rows.
	ApplyPartial(ctx context.Context, rows block.View, deletes []bool, absent map[string][]bool) error
}

// beginPartialRows opens one load in three as a load of partial rows, where that is possible, and
// reports whether it did.
func (d *driver) beginPartialRows(l *openLoad) bool {
	engine, able := d.engine.(PartialRowsEngine)
	if !able || len(d.model.schema.Key()) == 0 || d.r.IntN(3) > 0 {
		return false
	}
	var err error
	l.partial, err = engine.BeginPartialRows(d.t.Context(), l.options)
	must(d.t, "BeginPartialRows", err)
	l.Load = l.partial
	l.absentShare = oneOf(d.r, 0.05, 0.3, 0.6)
	return true
}

// sendPartialRows sends the whole rows of the load's latest ops with some columns left out, and takes
// those out of the ops too.
func (d *driver) sendPartialRows(l *openLoad, rows []row, deletes []bool) {
	ops := l.ops[len(l.ops)-len(rows):]
	absent := make(map[string][]bool)
	var inBlock []string
	for col, name := range l.schema.Names() {
		if slices.Contains(l.table.KeyNames(), name) {
			inBlock = append(inBlock, name)
			continue
		}
		// A column is left out of the whole block, or marked row by row.
		leftOut := d.r.Float64() < l.absentShare/3
		marks := make([]bool, len(rows))
		for i := range rows {
			marks[i] = leftOut || d.r.Float64() < l.absentShare
			if !marks[i] {
				continue
			}
			delete(ops[i].values, name)
			if d.r.IntN(2) == 0 { // or else a value stays there, and must not count
				rows[i][col] = column.Value{}
			}
		}
		if !leftOut {
			inBlock = append(inBlock, name)
			absent[name] = marks
		}
	}
	for i := range ops {
		ops[i].partial = true
	}

	whole, err := blocktest.Block(d.r, l.schema, rows)
	must(d.t, "making a block", err)
	defer whole.Release()
	schema, err := l.schema.Project(inBlock...)
	must(d.t, "making the schema of a block", err)
	b, err := whole.View().Conform(schema)
	must(d.t, "leaving columns out of a block", err)
	defer b.Release()
	must(d.t, "ApplyPartial", l.partial.ApplyPartial(d.t.Context(), b.View(), deletes, absent))
}
