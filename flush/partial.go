package flush

import (
	"context"
	"errors"

	"github.com/cowseg/cowseg/block"
	"github.com/cowseg/cowseg/internal/bitmap"
	"github.com/cowseg/cowseg/internal/columnset"
)

// ApplyPartial is [Writer.Apply] for a load with [Options.PartialRows], and for a block whose rows
// differ in their columns. Row i lacks the column c of b if absent[c][i] is true. What b holds in
// that place is never stored, and may be NULL whatever the table declares. A column of b that has no
// marks is in every row, as those of the key must be. It borrows absent.
func (w *Writer) ApplyPartial(ctx context.Context, b block.View, deletes []bool, absent map[string][]bool) error {
	if !w.opts.PartialRows {
		return w.fail(errors.New("ApplyPartial needs a load with the option PartialRows"))
	}
	return w.send(b, deletes, absent, func(whole portion) error { return w.deliver(ctx, whole) })
}

// accept checks the rows of a write. It returns them under the load's own schema, for the caller to
// release, and in a load of partial rows the columns of each.
func (w *Writer) accept(b block.View, deletes []bool, absent map[string][]bool) (*block.Block, []columnset.Set, error) {
	if w.opts.PartialRows {
		return w.columns.AcceptPartial(b, deletes, absent)
	}
	rows, err := w.columns.Accept(b, deletes)
	return rows, nil, err
}

// partialCharge returns what p must reserve beyond the charge of whole rows.
func partialCharge(p portion) int64 {
	if p.columns == nil {
		return 0
	}
	// A row's set of columns is held in the memtable, in its intent and as a part in the plan.
	const bookkeeping = 96
	perRow := bookkeeping + 3*bitmap.Bytes(p.rows.Schema().Len())
	// Once gathered, the values may be copied again, as they are put together with the old ones.
	return int64(perRow*p.rows.Len()) + p.size
}

// noteWrites keeps what Prepare has to know of the rows of p. The caller holds mu.
func (w *Writer) noteWrites(p portion) {
	for row, columns := range p.columns {
		switch {
		case p.deletes != nil && p.deletes[row]:
		case w.inEveryWrite.IsEmpty(): // it is the first write, since each has the key
			w.inEveryWrite = columns
		case columns != w.inEveryWrite:
			w.inEveryWrite = columnset.Common(w.inEveryWrite, columns)
		}
	}
}
