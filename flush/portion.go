package flush

import (
	"github.com/cowseg/cowseg/block"
	"github.com/cowseg/cowseg/column"
	"github.com/cowseg/cowseg/flush/internal/route"
	"github.com/cowseg/cowseg/internal/columnset"
)

// A portion is rows of one partition on their way into its memtable.
type portion struct {
	partition string
	rows      block.View
	deletes   []bool
	columns   []columnset.Set // of each row, if they are partial
	buckets   []uint16        // of each row, unless the table is one tablet
	offset    int             // in the caller's block, of the rows that it was taken from
	size      int64           // of rows
	charge    int64
}

// slice returns some rows of a portion that is all of a block.
func (p portion) slice(from, to int) portion {
	some := portion{rows: p.rows.Slice(from, to), offset: from}
	if p.deletes != nil {
		some.deletes = p.deletes[from:to]
	}
	if p.columns != nil {
		some.columns = p.columns[from:to]
	}
	return some
}

// portionRows returns how many rows of a block are taken at a time: all, unless the block is
// larger than a memtable and has to be spread over several.
func portionRows(rows block.View, memtableSize int64) int {
	if rows.Size() <= memtableSize {
		return rows.Len()
	}
	thatFit := float64(rows.Len()) * float64(memtableSize) / float64(rows.Size())
	return max(int(thatFit), 1)
}

// split calls take with the rows of whole that belong to each partition, which take borrows.
// They stay together in one block whatever their buckets, and a block that is all of one
// partition is not copied.
func split(router *route.Router, whole portion, take func(portion) error) error {
	if router.Flat() {
		return take(whole)
	}
	routes, err := router.Route(whole.rows)
	if err != nil {
		return err
	}
	if len(routes.Partitions) == 1 {
		whole.partition = routes.Partitions[0]
		whole.buckets = routes.Bucket
		return take(whole)
	}
	picks := routes.Picks()
	for first := 0; first < len(picks); first += partitionsAtOnce {
		blocks, err := scatter(whole.rows, picks[first:min(first+partitionsAtOnce, len(picks))])
		for i := 0; i < len(blocks) && err == nil; i++ {
			err = take(portion{
				partition: routes.Partitions[first+i],
				rows:      blocks[i].View(),
				deletes:   picked(whole.deletes, picks[first+i]),
				columns:   picked(whole.columns, picks[first+i]),
				buckets:   picked(routes.Bucket, picks[first+i]),
				offset:    whole.offset,
			})
		}
		releaseAll(blocks)
		if err != nil {
			return err
		}
	}
	return nil
}

// partitionsAtOnce bounds the blocks that exist before memory is reserved for them.
const partitionsAtOnce = 32

// scatter returns a block for each list of picks, which the caller releases. It goes column by
// column, so that each comes into the cache only once.
func scatter(rows block.View, picks [][]column.Pick) ([]*block.Block, error) {
	width := rows.Schema().Len()
	cols := make([]*column.Column, len(picks)*width) // block by block
	defer func() { releaseAll(cols) }()              // but for those that a block has consumed
	for col := range width {
		source := []column.View{rows.Column(col)}
		for i := range picks {
			var err error
			cols[i*width+col], err = column.Gather(source, picks[i])
			if err != nil {
				return nil, err
			}
		}
	}
	blocks := make([]*block.Block, len(picks))
	for i := range blocks {
		var err error
		blocks[i], err = block.Of(rows.Schema(), cols[i*width:][:width]...)
		if err != nil {
			releaseAll(blocks)
			return nil, err
		}
	}
	return blocks, nil
}

// picked returns the values of these rows, or nil if there are no values.
func picked[T any](values []T, picks []column.Pick) []T {
	if values == nil {
		return nil
	}
	out := make([]T, len(picks))
	for i, pick := range picks {
		out[i] = values[pick.Row]
	}
	return out
}

func releaseAll[T interface{ Release() }](owned []T) {
	for _, o := range owned {
		o.Release()
	}
}
