package settle

import (
	"context"
	"fmt"

	"github.com/cowseg/cowseg/block"
	"github.com/cowseg/cowseg/flush/internal/resolve"
	"github.com/cowseg/cowseg/flush/internal/run"
	"github.com/cowseg/cowseg/internal/rowcmp"
)

// An Earlier is the version of the table from which a load's rows were worked out.
type Earlier struct {
	History run.History
	// Columns is its schema with every column nullable.
	Columns *block.Schema
}

// CheckUnchanged returns an ErrConflict if this version holds something else than an earlier one
// for a key of state. It reads only the intents of state, so its files may still be being written.
func (s Settler) CheckUnchanged(state *State, earlier Earlier) error {
	// The cursors of the merge have one half of the room's fixed part, and the keys the other.
	memory := s.Room.Fixed() / 2
	var keys batch
	err := s.mergeIntents(state.Runs, allKeys, memory, func(c *cursor) (more bool, err error) {
		if !keys.isNewKey(c.key) {
			return true, nil
		}
		if keys.isFull(memory) {
			if err := s.compareKeys(&keys, earlier); err != nil {
				return false, err
			}
			keys.reset()
		}
		keys.startKey()
		keys.add(c)
		return true, nil
	})
	if err != nil {
		return err
	}
	return s.compareKeys(&keys, earlier)
}

// compareKeys compares the two versions for a batch that has one entry for each key.
func (s Settler) compareKeys(b *batch, earlier Earlier) error {
	keys := make([][]byte, len(b.entries))
	for i := range keys {
		keys[i] = b.entries[i].record.Key()
	}
	was, err := s.Env.With(earlier.History).LookupSized(s.Task, keys)
	if err != nil {
		return err
	}
	now, err := s.Env.LookupSized(s.Task, keys)
	if err != nil {
		return err
	}

	// A row that lies where it did is unchanged. One that lies elsewhere was either written
	// again or moved by a compaction, and only its values tell which.
	var moved movedRows
	for i, key := range keys {
		if what := s.Env.Rules.Difference(was[i], now[i]); what != "" {
			return s.conflict(key, what)
		}
		if was[i] == nil || was[i].Tombstone || was[i].Row == now[i].Row {
			continue
		}
		cost := 2 * int64(was[i].Size+now[i].Size) // each as fetched and as put in key order
		if !s.Room.Fits(moved.memory+cost) && len(moved.keys) > 0 {
			if err := s.compareValues(moved, earlier); err != nil {
				return err
			}
			moved = movedRows{}
		}
		moved.keys = append(moved.keys, key)
		moved.was = append(moved.was, was[i].Row)
		moved.now = append(moved.now, now[i].Row)
		moved.memory += cost
	}
	return s.compareValues(moved, earlier)
}

// movedRows are keys that are live in two versions, in different rows.
type movedRows struct {
	keys     [][]byte
	was, now []resolve.RowID
	memory   int64 // to fetch them all
}

func (s Settler) compareValues(moved movedRows, earlier Earlier) error {
	if len(moved.keys) == 0 {
		return nil
	}
	now, err := s.Env.FetchOld(s.Task, moved.now, moved.keys)
	if err != nil {
		return err
	}
	defer now.Release()
	var was *block.Block
	defer func() { was.Release() }()
	err = s.Task.Wait(func() (err error) {
		was, err = earlier.fetch(s.Task.Context(), moved.was, now.Schema())
		return err
	})
	if err != nil {
		return fmt.Errorf("fetching rows as they were read: %w", err)
	}

	for col := range now.Schema().Len() {
		same := rowcmp.Comparer(was.View().Column(col), now.View().Column(col))
		for row, key := range moved.keys {
			if !same(row, row) {
				return s.conflict(key, "updated")
			}
		}
	}
	return nil
}

// fetch returns rows under a later schema, with NULL in the columns that were added since.
func (e Earlier) fetch(ctx context.Context, rows []resolve.RowID, later *block.Schema) (*block.Block, error) {
	fetch, _ := e.History.PlanFetch(rows)
	b, err := fetch(ctx, e.Columns)
	if err != nil {
		return nil, err
	}
	defer b.Release()
	if b.Len() != len(rows) {
		return nil, fmt.Errorf("History.Fetch returned %d rows for %d", b.Len(), len(rows))
	}
	return b.View().Conform(later)
}

func (s Settler) conflict(key []byte, what string) error {
	return fmt.Errorf("%w: the key %s was %s since it was read", resolve.ErrConflict, s.Env.Rules.DescribeKey(key), what)
}
