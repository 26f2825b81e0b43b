package settle

import (
	"bytes"

	"github.com/cowseg/cowseg/binlog"
	"github.com/cowseg/cowseg/flush/internal/resolve"
	"github.com/cowseg/cowseg/internal/rowcmp"
)

// A verdict is what a key must come to.
type verdict struct {
	key     []byte
	entries []entry
	stored  *resolve.Stored

	intent  resolve.Intent // its Winner counts among entries
	keeper  *entry         // the one that wrote just that, or nil
	rowSize int64          // of the rows that it is made of, if it is to be written anew
}

// judge fills in the intent of v.
func (r *repair) judge(v *verdict) error {
	// Replay the key's steps in order of arrival. The entries of earlier repairs have none,
	// and come last, so each of the others has the same position in every repair.
	rules := r.Env.Rules
	key := rules.Begin(v.stored)
	for i := range v.entries {
		e := &v.entries[i]
		var steps resolve.Steps
		e.intent, steps = e.record.Decode(r.state.Runs[e.run].OldSegments)
		key.BeginIntent(i)
		if steps.More() {
			e.claimRows(i)
		}
		for steps.More() {
			step := steps.Next()
			applied, err := key.Take(&step)
			if err != nil {
				return err
			}
			if applied {
				v.intent.Winner = i
			}
		}
	}
	v.intent.Outcome = key.Outcome()
	if v.intent.Refused {
		return rules.Refusal(&v.intent.Outcome)
	}
	return nil
}

// claimRows completes the intent of a memtable, which is its key's ith: what it wrote are its own rows.
func (e *entry) claimRows(i int) {
	e.intent.Winner = i
	for part := range e.intent.Parts {
		e.intent.Parts[part].Intent = i
	}
}

// findKeeper looks for an entry of v whose outputs still count, and are the right ones. Of several,
// one that needs no new link is best.
func (r *repair) findKeeper(v *verdict) {
	rules := r.Env.Rules
	for i := range v.entries {
		e := &v.entries[i]
		rev := &r.state.Revisions[e.run]
		if rev.Spoiled || rev.Void.Contains(e.place.Intent) || !sameOutputs(rules, &e.intent, &v.intent) {
			continue
		}
		if v.keeper == nil || rules.Binlog != binlog.Linked || !r.hasRightRecord(v.keeper, &v.intent) {
			v.keeper = e
		}
	}
}

// sameOutputs reports whether what was written for had is what want would write, links
// aside.
func sameOutputs(rules *resolve.Rules, had, want *resolve.Intent) bool {
	sameEffect := had.Effect == want.Effect
	if rules.Binlog == binlog.Linked {
		// The segment does not tell an insert from an update, nor a delete from nothing.
		sameEffect = had.Effect.WritesRow() == want.Effect.WritesRow()
	}
	if !sameEffect || had.Inherits != want.Inherits || had.Tombstone != want.Tombstone {
		return false
	}
	if !bytes.Equal(had.Sequence, want.Sequence) {
		return false
	}
	if want.Effect.WritesRow() && (had.Winner != want.Winner || !resolve.SameParts(&had.Outcome, &want.Outcome)) {
		return false
	}
	// The old row may lie elsewhere now. That matters only if its values were used. If they
	// were logged, confirmMovedRows can tell whether they are the same; if not, nothing can.
	return had.Old == want.Old || !want.Inherits || rules.Binlog == binlog.Full
}

// confirmMovedRows compares old rows that lie elsewhere now with the before images that
// were logged, and takes away the keeper where they differ. A compaction moves a row and
// leaves it as it is; another load does not.
func (r *repair) confirmMovedRows(verdicts []verdict) error {
	var moved []*verdict
	var memory int64
	for i := range verdicts {
		v := &verdicts[i]
		if v.keeper == nil || v.keeper.intent.Old == v.intent.Old || !r.Env.Rules.NeedsOldRow(&v.intent.Outcome) {
			continue
		}
		cost := 4 * int64(v.stored.Size) // both rows, each as fetched and as put in key order
		if !r.Room.Fits(memory+cost) && len(moved) > 0 {
			if err := r.compareWithLogged(moved); err != nil {
				return err
			}
			moved = moved[:0]
			memory = 0
		}
		moved = append(moved, v)
		memory += cost
	}
	return r.compareWithLogged(moved)
}

func (r *repair) compareWithLogged(moved []*verdict) error {
	if len(moved) == 0 {
		return nil
	}
	var keys [][]byte
	var storedRows, loggedRows []resolve.RowID
	for _, v := range moved {
		run := r.state.Runs[v.keeper.run]
		keys = append(keys, v.key)
		storedRows = append(storedRows, v.intent.Old)
		loggedRows = append(loggedRows, resolve.RowID{Segment: run.Change.Name, Row: run.FirstBefore + v.keeper.place.Before})
	}
	stored, err := r.Env.FetchOld(r.Task, storedRows, keys)
	if err != nil {
		return err
	}
	defer stored.Release()
	logged, err := r.fetchOwn(loggedRows, r.Env.OldSchema)
	if err != nil {
		return err
	}
	defer logged.Release()
	for col := range stored.Schema().Len() {
		same := rowcmp.Comparer(stored.View().Column(col), logged.View().Column(col))
		for row, v := range moved {
			if !same(row, row) {
				v.keeper = nil
			}
		}
	}
	return nil
}
