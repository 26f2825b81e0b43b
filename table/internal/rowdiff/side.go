package rowdiff

import (
	"iter"

	"github.com/RoaringBitmap/roaring/v2"

	"github.com/cowseg/cowseg/block"
	"github.com/cowseg/cowseg/column"
	"github.com/cowseg/cowseg/internal/rowcmp"
	"github.com/cowseg/cowseg/segment"
)

// A Side is some rows of some segments.
type Side struct {
	Rows []segment.RowSet // of each segment
	// Scan yields these rows of the ith segment, in blocks that the caller releases. Both sides
	// have one schema.
	Scan func(i int, rows segment.RowSet) iter.Seq2[*block.Block, error]
}

func (s *Side) len() (rows int64) {
	for _, set := range s.Rows {
		rows += int64(set.Len())
	}
	return rows
}

// A row is one of a Side.
type row struct {
	segment int
	number  uint32
	digest  rowcmp.Digest
}

// digests yields the rows of s in order. An error is the last thing yielded.
func (s *Side) digests() iter.Seq2[row, error] {
	return func(yield func(row, error) bool) {
		for i, set := range s.Rows {
			if set.Len() > 0 && !s.yieldSegment(i, yield) {
				return
			}
		}
	}
}

func (s *Side) yieldSegment(i int, yield func(row, error) bool) (more bool) {
	nextNumber, stop := iter.Pull(s.Rows[i].All())
	defer stop()
	for b, err := range s.Scan(i, s.Rows[i]) {
		if err != nil {
			yield(row{}, err)
			return false
		}
		columns := make([]column.View, b.Schema().Len())
		for col := range columns {
			columns[col] = b.View().Column(col)
		}
		digests := rowcmp.Digests(columns, b.Len())
		b.Release()
		for _, digest := range digests {
			number, _ := nextNumber()
			if !yield(row{segment: i, number: number, digest: digest}, nil) {
				return false
			}
		}
	}
	return true
}

// picks are some rows of a Side, by segment.
type picks []roaring.Bitmap

func (s *Side) newPicks() picks { return make(picks, len(s.Rows)) }

func (p picks) add(r row) { p[r.segment].Add(r.number) }

func (s *Side) remove(p picks) {
	left := make([]segment.RowSet, len(s.Rows)) // a new slice, since the first is the caller's
	for i, rows := range s.Rows {
		left[i] = rows.Without(segment.NewRowSet(p[i].ToArray()...))
	}
	s.Rows = left
}
