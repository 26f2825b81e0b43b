package resolve

import (
	"bytes"
	"fmt"

	"github.com/cowseg/cowseg/binlog"
	"github.com/cowseg/cowseg/internal/sequence"
	"github.com/cowseg/cowseg/memtable"
)

// RowID names a row of a segment.
type RowID struct {
	Segment string
	Row     uint32
}

// Stored is the live row or the tombstone that the table holds for a key.
type Stored struct {
	Tombstone bool
	Sequence  []byte
	Row       RowID // of a live row
	Size      int   // an estimate of that row's bytes in memory
	// HeldByColumn, unless 0, is the most of Size that is in memory at once while the row is
	// fetched a column at a time.
	HeldByColumn int
}

// An Effect is the net change of a key.
type Effect uint8

// The effects.
const (
	Unchanged Effect = iota
	Inserted
	Updated
	Deleted
)

// WritesRow reports whether the key gets a new row.
func (e Effect) WritesRow() bool { return e == Inserted || e == Updated }

// HidesRow reports whether the key loses an old row.
func (e Effect) HidesRow() bool { return e == Updated || e == Deleted }

// AfterOp returns the operation of the new row's record, for an effect that writes a row.
func (e Effect) AfterOp() binlog.Op {
	if e == Updated {
		return binlog.UpdateAfter
	}
	return binlog.Insert
}

// BeforeOp returns the operation of the old row's record, for an effect that hides a row.
func (e Effect) BeforeOp() binlog.Op {
	if e == Updated {
		return binlog.UpdateBefore
	}
	return binlog.Delete
}

// An Outcome is what some steps make of one key.
type Outcome struct {
	Effect    Effect
	Inherits  bool   // the new row keeps columns of the old one
	Tombstone bool   // one is to be written
	Refused   bool   // the load may not do this; see Rules.Refusal
	Sequence  []byte // of the tombstone, or the value that the new row carries on
	Old       RowID  // the row to hide
	Stale     int    // rows that lost to a greater sequence value
	Parts     []Part // of the new row, in a load of partial rows

	// MayBeSame marks an update that is to be skipped if its row has the values of the old one.
	MayBeSame bool
	// Same marks one that was skipped. Its effect is Unchanged, and Old is the row that stays.
	Same bool
}

// WritesAnything reports whether o leaves a trace in any file.
func (o *Outcome) WritesAnything() bool { return o.Effect != Unchanged || o.Tombstone }

// A keyState is a live row, a tombstone (a sequence value alone) or nothing.
type keyState struct {
	live     bool
	sequence []byte
}

func (r *Rules) stateAfter(value []byte, deleted bool) keyState {
	if r.IgnoreSequence {
		return keyState{live: !deleted}
	}
	return keyState{live: !deleted, sequence: sequence.Held(value, deleted, r.horizon)}
}

var errHorizonMoved = fmt.Errorf("%w: the horizon rose past a delete that had already made a later row of the load stale", ErrConflict)

// IsBarrier reports whether step is a delete behind which the memtable dropped stale rows.
func IsBarrier(step *memtable.Step) bool { return step.Delete && step.Stale > 0 }

// BarrierHolds reports whether a barrier with this sequence value is at or above the horizon.
// One that is not fails the load against any version in which it applies.
func (r *Rules) BarrierHolds(value []byte) bool { return len(r.stateAfter(value, true).sequence) > 0 }

// A Key applies the steps of one key, one at a time, to what is stored. It keeps none of
// them, since a key may have millions.
type Key struct {
	rules      *Rules
	stored     *Stored // or nil
	was, now   keyState
	anyApplied bool
	anyDeleted bool
	stale      int

	// In a load of partial rows:
	parts []Part // of the row that the key has now
	next  PartID // of the next step that sets a column
}

// Begin returns a key that has taken no step. stored is nil if the table holds nothing.
func (r *Rules) Begin(stored *Stored) Key {
	var was keyState
	if stored != nil {
		was = r.stateAfter(stored.Sequence, stored.Tombstone)
	}
	now := was
	if r.Replace {
		// The stored value holds nothing back. That of a live row still tells whether the row changes.
		now.sequence = nil
		if !was.live {
			was = now
		}
	}
	return Key{rules: r, stored: stored, was: was, now: now}
}

// Take takes the key's next step, and reports whether it applied.
func (k *Key) Take(step *memtable.Step) (applied bool, err error) {
	r := k.rules
	k.stale += step.Stale
	value := step.Sequence
	if r.CarriesSequence || step.Carries {
		// The step has no value of its own. A row that finds none to carry on is new, and
		// takes the column's default as it does for any other.
		value = k.now.sequence
		if !step.Delete && !k.now.live && len(value) == 0 {
			value = r.defaultSequence
		}
	} else if !sequence.Applies(value, k.now.sequence) {
		k.stale += step.Rows
		k.takeColumns(step, false)
		return false, nil
	}
	if r.PartialRows {
		k.takeColumns(step, true)
	}
	k.now = r.stateAfter(value, step.Delete)
	k.anyApplied = true
	k.anyDeleted = k.anyDeleted || step.Delete
	if step.Stale > 0 && len(k.now.sequence) == 0 {
		// The memtable dropped rows that this step held back. Under today's horizon it holds
		// back nothing, so they would apply, but they are gone.
		return true, errHorizonMoved
	}
	return true, nil
}

// Outcome returns the net change of the steps so far.
func (k *Key) Outcome() Outcome {
	o := Outcome{Stale: k.stale}
	if !k.anyApplied {
		return o
	}
	switch {
	case k.now.live && k.was.live:
		o.Effect = Updated
		o.Old = k.stored.Row
		o.Inherits = k.rules.leavesColumns(k.parts) && !k.anyDeleted // a delete in between resets the row
		o.MayBeSame = k.rules.SkipUnchanged && bytes.Equal(k.now.sequence, k.was.sequence)
	case k.now.live:
		o.Effect = Inserted
	case k.was.live:
		o.Effect = Deleted
		o.Old = k.stored.Row
	}
	if k.now.live {
		o.Parts = k.parts
		if k.rules.MayCarrySequence {
			o.Sequence = k.now.sequence
		}
		o.Refused = k.rules.Refusal(&o) != nil
		return o
	}
	alreadyStored := !k.was.live && bytes.Equal(k.now.sequence, k.was.sequence)
	if len(k.now.sequence) > 0 && !alreadyStored {
		o.Tombstone = true
		o.Sequence = k.now.sequence
	}
	return o
}

// Overstates reports whether a tombstone that was written for a key would hold back rows
// which the key's true outcome, against stored, lets through. A key ends with at least the value of
// each of the load's own rows. So that takes a load that carries values on: its tombstone has the
// column's default, or a stored value that a delete without tombstones has since taken away.
func (r *Rules) Overstates(tombstone []byte, truth *Outcome, stored *Stored) bool {
	held := truth.Sequence
	if !truth.WritesAnything() && stored != nil {
		held = stored.Sequence
	}
	return r.MayCarrySequence && !sequence.Applies(held, r.stateAfter(tombstone, true).sequence)
}

// Difference says what has happened to a key between two versions, as far as that shows without
// its row's values: "inserted", "deleted", or "" for nothing. was and now are nil where nothing
// is stored. A tombstone below the horizon is nothing, since a compaction may drop it.
func (r *Rules) Difference(was, now *Stored) string {
	before := r.Begin(was).was
	after := r.Begin(now).was
	switch {
	case after.live && !before.live:
		return "inserted"
	case !after.live && (before.live || !bytes.Equal(before.sequence, after.sequence)):
		return "deleted"
	}
	return ""
}
