package binlog

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"unsafe"

	"github.com/cowseg/cowseg/block"
)

// A tally checks and counts the records that a writer is given.
type tally struct {
	mode     Mode
	keyed    bool
	counts   [len(opNames)]int64
	inBefore bool // the second half has begun
}

// newTally returns the tally of a binlog of this table, unless there can be no such binlog.
func newTally(table *block.Schema, mode Mode) (tally, error) {
	if mode != After && !mode.HasBeforeImages() {
		return tally{}, fmt.Errorf("a change file is full, linked or after, not %v", mode)
	}
	for _, reserved := range []string{block.ChangeType, block.CommitVersion, block.CommitTimestamp} {
		if at := table.Index(reserved); at >= 0 {
			_, err := block.NewSchema(table.Field(at)) // which refuses it, in the usual words
			return tally{}, err
		}
	}
	return tally{mode: mode, keyed: len(table.Key()) > 0}, nil
}

// add counts ops, which must all be of one half.
func (t *tally) add(ops []Op) error {
	// bytes.Count is vectorised, so a pass for each kind is cheap.
	var counts [len(opNames)]int64
	total := int64(0)
	for op := range counts {
		counts[op] = int64(bytes.Count(opCodes(ops), []byte{byte(op)}))
		total += counts[op]
	}
	before := counts[UpdateBefore] + counts[Delete]
	switch {
	case total != int64(len(ops)):
		return errBadOp(slices.Max(ops))
	case before != total && (before > 0 || t.inBefore):
		return errors.New("in a change file every after image comes ahead of the before images, which have row groups of their own")
	case counts[UpdateBefore] > 0 && t.mode == After:
		return fmt.Errorf("a binlog in after mode has no %v", UpdateBefore)
	case !t.keyed && counts[Insert] != total && (counts[Delete] != total || t.counts[Insert] > 0):
		return errors.New("a change file of a table without a key has only inserts, or only deletes")
	}
	for op, n := range counts {
		t.counts[op] += n
	}
	t.inBefore = t.inBefore || before > 0
	return nil
}

// summary returns the summary of a file that holds this much of the records counted.
func (t *tally) summary(holds content) summary {
	return summary{Mode: t.mode, Inserted: t.counts[Insert], Updated: t.counts[UpdateAfter], Deleted: t.counts[Delete], Holds: holds}
}

// opCodes returns the memory of ops as bytes.
func opCodes(ops []Op) []uint8 {
	return unsafe.Slice((*uint8)(unsafe.SliceData(ops)), len(ops))
}
