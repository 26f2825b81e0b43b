// Package limits holds the bounds that every package enforces alike.
package limits

import (
	"cmp"
	"math"
	"sync/atomic"
)

const (
	// Columns is the most top-level columns of a schema.
	Columns = 10_000
	// Nesting is the most lists, structs and maps around one value.
	Nesting = 32
	// KeyBytes is the longest key, as the sum of its columns' bytes.
	KeyBytes = 16 << 10
	// ValueBytes is the longest string or binary value.
	ValueBytes = 256 << 20
)

// markSpacing is what SetIntentsPerMark has set, or 0.
var markSpacing atomic.Uint32

// IntentsPerMark is how far apart the points are from which the intents of a run can be read. A
// repair is shared among workers only at such points.
func IntentsPerMark() uint32 { return cmp.Or(markSpacing.Load(), 32<<10) }

// SetIntentsPerMark lowers IntentsPerMark, so that a test with few keys has its repairs shared.
func SetIntentsPerMark(n uint32) (restore func()) {
	old := markSpacing.Swap(n)
	return func() { markSpacing.Store(old) }
}

// offsetCut is how far SetOffset has lowered Offset.
var offsetCut atomic.Int64

// Offset is the most string bytes or list elements in one column.
func Offset() int { return math.MaxInt32 - int(offsetCut.Load()) }

// SetOffset lowers Offset, so that a test reaches it without gigabytes.
func SetOffset(n int) (restore func()) {
	old := offsetCut.Swap(int64(math.MaxInt32 - n))
	return func() { offsetCut.Store(old) }
}
