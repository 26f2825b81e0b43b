package run

import (
	"slices"

	"github.com/cowseg/cowseg/block"
	"github.com/cowseg/cowseg/flush/internal/resolve"
	"github.com/cowseg/cowseg/flush/internal/sched"
	"github.com/cowseg/cowseg/internal/rowcmp"
	"github.com/cowseg/cowseg/memtable"
)

// An Update is an outcome of which only the values can tell whether it changes its row.
type Update struct {
	Key    []byte
	Intent resolve.Intent
	Stored *resolve.Stored
	// RowBytes is what the load's own row will take in memory, unless that is paid for already.
	RowBytes int64
}

// FindSame reports for each update, in key order, whether it would write just what is stored. It
// compares as many at a time as fit the room. given returns the load's columns of the updates from
// one place up to another, or of their parts, as a block that FindSame releases.
func (e *Env) FindSame(t *sched.Task, room *sched.Room, updates []Update, given func(from, to int) (*block.Block, error)) ([]bool, error) {
	same := make([]bool, 0, len(updates))
	for from := 0; from < len(updates); from = len(same) {
		to := from + e.fitting(room, updates[from:])
		rows, err := given(from, to)
		if err != nil {
			return nil, err
		}
		answers, err := e.compare(t, updates[from:to], rows)
		rows.Release()
		if err != nil {
			return nil, err
		}
		same = append(same, answers...)
	}
	return same, nil
}

// fitting returns how many of the first updates can be compared at once, which is one at least.
func (e *Env) fitting(room *sched.Room, updates []Update) int {
	var memory int64
	for i := range updates {
		u := &updates[i]
		memory += e.Rules.ComparisonCost(u.Stored) + u.RowBytes
		if !room.Fits(memory) {
			return max(i, 1)
		}
	}
	return len(updates)
}

// compare builds the rows that the updates would write, and compares them with the old ones.
func (e *Env) compare(t *sched.Task, updates []Update, given *block.Block) ([]bool, error) {
	p := e.NewPlan(nil)
	defer p.Release()
	for i := range updates {
		u := &updates[i]
		p.addRow(uint32(i), &u.Intent)
		p.old = append(p.old, u.Intent.Old)
		p.oldKeys = append(p.oldKeys, u.Key)
	}
	old, err := e.FetchOld(t, p.old, p.oldKeys)
	if err != nil {
		return nil, err
	}
	defer old.Release()
	written, err := p.afterImages(given, old)
	if err != nil {
		return nil, err
	}
	defer written.Release()
	// A column that was added since the load began is NULL in its rows.
	whole, err := written.View().Conform(e.OldSchema)
	if err != nil {
		return nil, err
	}
	defer whole.Release()

	same := slices.Repeat([]bool{true}, len(updates))
	for col := range e.OldSchema.Len() {
		alike := rowcmp.Comparer(old.View().Column(col), whole.View().Column(col))
		for row := range same {
			same[row] = same[row] && alike(row, row)
		}
	}
	return same, nil
}

// findSame reports which keys of a batch come to the row that is stored for them. The batch begins
// with the key of number first.
func (f *Flush) findSame(t *sched.Task, first int, found []*resolve.Stored) (same resolve.NumberSet, _ error) {
	if !f.Env.Rules.SkipUnchanged {
		return same, nil
	}
	var updates []Update
	var numbers []uint32
	var steps []memtable.Step
	for i, stored := range found {
		if stored == nil {
			continue
		}
		steps = f.Rows.AppendSteps(steps[:0], first+i)
		intent, err := f.Env.Rules.Intend(stored, steps)
		if err != nil {
			return same, err
		}
		if intent.MayBeSame {
			updates = append(updates, Update{Key: f.Rows.Key(first + i), Intent: intent, Stored: stored})
			numbers = append(numbers, uint32(first+i))
		}
	}
	answers, err := f.Env.FindSame(t, f.Room, updates, func(from, to int) (*block.Block, error) {
		if f.Env.Rules.PartialRows {
			return f.gather(partRowsOf(updates[from:to]))
		}
		return f.gather(numbers[from:to])
	})
	for i, isSame := range answers {
		if isSame {
			same.Add(numbers[i])
		}
	}
	return same, err
}
