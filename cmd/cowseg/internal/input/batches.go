package input

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"

	"github.com/cowseg/cowseg/binlog"
	"github.com/cowseg/cowseg/block"
	"github.com/cowseg/cowseg/cmd/cowseg/internal/input/record"
)

// Batch is some rows that the table can store.
type Batch struct {
	Rows block.View
	// Deletes is nil unless Options.DeleteColumn or Changes is set. The other columns
	// of a delete may be NULL, whatever the table declares.
	Deletes []bool
	// Absent marks, by column, the rows that lack it. It is nil unless Options.PartialRows is set.
	Absent map[string][]bool
}

// Unsequenced counts the rows that have NULL in the table's sequence column.
func (b Batch) Unsequenced(table *block.Schema) int64 {
	if table.Sequence() < 0 {
		return 0
	}
	i := b.Rows.Schema().Index(table.Field(table.Sequence()).Name)
	if i < 0 {
		return 0
	}
	nulls := int64(b.Rows.Column(i).NullCount())
	for _, absent := range b.Absent[b.Rows.Schema().Field(i).Name] {
		if absent {
			nulls-- // such a row always applies
		}
	}
	return nulls
}

// UnsequencedNote explains why the rows that Unsequenced has counted may be stale.
func UnsequencedNote(rows int64) string {
	return fmt.Sprintf("rows or deletes with an empty sequence value: %d. NULL is lower than every value, "+
		"so they are stale wherever the key has one: give them a value at least as high as the stored one", rows)
}

// Batches yields the rows in the order of the file, and can be ranged over once.
// A batch is borrowed until the next. An error is the last thing yielded.
func (f *File) Batches(ctx context.Context) iter.Seq2[Batch, error] {
	return func(yield func(Batch, error) bool) {
		before := f.line
		blank := 0
		noted := false
		var images imagePairs
		for p, err := range f.format.pieces(ctx) {
			if syntax, ok := errors.AsType[*record.SyntaxError](err); ok {
				err = &Error{File: f.name, Line: before + 1, Reason: syntax.Reason}
			}
			if p.note != "" && !noted {
				f.noticef("%s", p.note)
				noted = true
			}
			p.err = cmp.Or(f.wrap(err), p.err)
			if !f.deliver(p, before, yield) {
				return
			}
			before += int64(p.height)
			blank += p.blank
			images.add(p.ops)
		}
		images.warn(f)
		if blank > 0 {
			f.noticef("passed over rows of nothing but separators: %d", blank)
		}
	}
}

// deliver reports a piece's bad rows, yields the others and releases them. before
// counts the lines or rows above the piece. It reports whether to go on.
func (f *File) deliver(p piece, before int64, yield func(Batch, error) bool) bool {
	defer p.rows.Release()
	err := p.err
	for _, e := range p.rejects {
		if err != nil {
			break
		}
		e.Line += before + 1
		if f.shape == nil {
			e.Row = e.Line
			e.Line = 0
		}
		err = e
		if e.rejectable && f.opts.Reject != nil {
			err = f.opts.Reject(e)
		}
	}
	if err != nil {
		yield(Batch{}, err)
		return false
	}
	return p.rows == nil || p.rows.Len() == 0 || yield(Batch{Rows: p.rows.View(), Deletes: p.deletes, Absent: p.absent}, nil)
}

// piece is the outcome of a chunk of text or a slice of a record.
type piece struct {
	rows    *block.Block
	deletes []bool
	absent  map[string][]bool
	ops     []binlog.Op // of all its records of change, also those that were left out
	rejects []*Error    // in order; Line counts the piece's lines or rows before each
	height  int         // its lines or rows
	note    string      // on what its values may mean; only a file's first is passed on
	blank   int         // its rows of nothing but separators
	err     error
}
