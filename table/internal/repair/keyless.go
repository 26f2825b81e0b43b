package repair

import (
	"context"

	"github.com/cowseg/cowseg/binlog"
	"github.com/cowseg/cowseg/block"
	"github.com/cowseg/cowseg/column"
	"github.com/cowseg/cowseg/internal/rowcmp"
	"github.com/cowseg/cowseg/segment"
)

// Without a key, a record of a delete names its row only by its values. For a delete by a filter that
// is enough: a filter cannot tell equal rows apart, so all of them went.

func digestsOf(b block.View) []rowcmp.Digest {
	columns := make([]column.View, b.Schema().Len())
	for col := range columns {
		columns[col] = b.Column(col)
	}
	return rowcmp.Digests(columns, b.Len())
}

// deletedRows are the rows that one commit deleted from a table without a key.
type deletedRows struct {
	schema  *block.Schema         // the table's at that commit
	digests map[rowcmp.Digest]int // how many of each are yet to be found
}

// hideEqualRows hides an equal row of segments for each delete in these change files, which are of one
// commit. A file that is damaged tells what it can, and is no error.
func (e *examiner) hideEqualRows(ctx context.Context, segments []*rows, changeFiles []string) error {
	deleted := &deletedRows{digests: map[rowcmp.Digest]int{}}
	for _, name := range changeFiles {
		if err := ignoreDamage(e.readDeletes(ctx, name, deleted)); err != nil {
			return err
		}
	}
	if len(deleted.digests) == 0 {
		return nil
	}
	for _, r := range segments {
		err := e.withReader(ctx, r.Path, func(file *segment.Reader) error { return deleted.hideIn(ctx, r, file) })
		if err := ignoreDamage(err); err != nil {
			return err
		}
	}
	return nil
}

func (e *examiner) readDeletes(ctx context.Context, changeFile string, into *deletedRows) error {
	changes, err := binlog.OpenWith(ctx, e.store, binlog.File{Name: changeFile}, binlog.SegmentOptions{Cache: e.cache})
	if err != nil {
		return err
	}
	defer changes.Close()
	into.schema = changes.Schema()
	for b, err := range changes.Scan(ctx, binlog.ScanOptions{}) {
		if err != nil {
			return err
		}
		for row, digest := range digestsOf(b.Block.View()) {
			if b.Ops[row] == binlog.Delete {
				into.digests[digest]++
			}
		}
		b.Block.Release()
	}
	return nil
}

func (d *deletedRows) hideIn(ctx context.Context, r *rows, file *segment.Reader) error {
	var first uint32 // the number of the block's first row
	for b, err := range file.Scan(ctx, segment.ScanOptions{Schema: d.schema}) {
		if err != nil {
			return err
		}
		var numbers []uint32
		for row, digest := range digestsOf(b.View()) {
			if number := first + uint32(row); d.digests[digest] > 0 && !r.hidden.Contains(number) {
				d.digests[digest]--
				numbers = append(numbers, number)
			}
		}
		first += uint32(b.Len())
		b.Release()
		r.hide(numbers)
	}
	return nil
}
