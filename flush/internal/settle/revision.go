package settle

import (
	"github.com/cowseg/cowseg/binlog"
	"github.com/cowseg/cowseg/flush/internal/resolve"
	"github.com/cowseg/cowseg/flush/internal/run"
)

// A Revision is what repairs have taken back of one run. It is plain data.
type Revision struct {
	Void           resolve.NumberSet // the intents whose outputs no longer count
	Hidden         resolve.NumberSet // their rows in the segment
	Dropped        resolve.NumberSet // their records in the run's change file
	VoidTombstones int64
	// Unlinked is the intents that still count, but whose records are in Dropped; see relink.
	Unlinked resolve.NumberSet

	// Spoiled means that the segment holds a tombstone above its key's true sequence value.
	// A wrong row can be hidden, but a wrong tombstone cannot. So the segment must not be
	// committed, and all its keys are written anew.
	Spoiled bool

	// Change is the run's change file without Dropped, if any record is dropped and any is left.
	Change run.Change
	// outdated means that Dropped has grown since Change was written. It is set only while a
	// repair runs.
	outdated bool
}

func (rev Revision) clone() Revision {
	rev.Void = rev.Void.Clone()
	rev.Hidden = rev.Hidden.Clone()
	rev.Dropped = rev.Dropped.Clone()
	rev.Unlinked = rev.Unlinked.Clone()
	return rev
}

// absorb adds what a pass over some keys took back in other, which began as a clone of base.
func (rev *Revision) absorb(other, base *Revision) {
	rev.Void.AddAll(other.Void)
	rev.Hidden.AddAll(other.Hidden)
	rev.Dropped.AddAll(other.Dropped)
	rev.Unlinked.AddAll(other.Unlinked)
	rev.VoidTombstones += other.VoidTombstones - base.VoidTombstones
	rev.Spoiled = rev.Spoiled || other.Spoiled
	rev.outdated = rev.outdated || other.outdated
}

// takeBack voids all that r wrote for an entry.
func (rev *Revision) takeBack(r *run.Run, rules *resolve.Rules, e *entry) {
	rev.Void.Add(e.place.Intent)
	if e.intent.Tombstone {
		rev.VoidTombstones++
	}
	if e.intent.Effect.WritesRow() {
		rev.Hidden.Add(e.place.After)
	}
	rev.dropRecords(r, rules, e)
}

// dropRecords takes the records of an entry out of the change file of r.
func (rev *Revision) dropRecords(r *run.Run, rules *resolve.Rules, e *entry) {
	if e.intent.Effect.WritesRow() && rules.Binlog != binlog.Off {
		rev.drop(e.place.After)
	}
	if rules.LogsBefore(e.intent.Effect) {
		rev.drop(r.Rows + e.place.Before) // before images follow all the after images
	}
}

func (rev *Revision) drop(record uint32) {
	if !rev.Dropped.Contains(record) {
		rev.Dropped.Add(record)
		rev.outdated = true
	}
}
