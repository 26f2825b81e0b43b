package binlog

import (
	"slices"

	"github.com/cowseg/cowseg/block"
	"github.com/cowseg/cowseg/internal/rowcmp"
)

// A rowPair is two rows of one block.
type rowPair struct{ left, right uint32 }

// sameRows keeps, in order, the pairs whose rows have the same bits in every
// column. A file holds only the canonical NaN, so bits are all there is to
// compare. Each column looks only at the pairs that are still alike.
func sameRows(b block.View, pairs []rowPair) []rowPair {
	for i := 0; i < b.Schema().Len() && len(pairs) > 0; i++ {
		same := rowcmp.Comparer(b.Column(i), b.Column(i))
		pairs = slices.DeleteFunc(pairs, func(p rowPair) bool { return !same(int(p.left), int(p.right)) })
	}
	return pairs
}
