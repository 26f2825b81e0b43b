package settle

import (
	"fmt"

	"github.com/cowseg/cowseg/binlog"
	"github.com/cowseg/cowseg/block"
	"github.com/cowseg/cowseg/flush/internal/resolve"
	"github.com/cowseg/cowseg/internal/rowfetch"
)

// A repair is one pass over all the keys of a State. It resolves each again from all of its
// steps. If what some run wrote for the key is just that, it stays, and whatever else was
// written is taken back. Otherwise all is taken back, and the key goes into a new run.
type repair struct {
	Settler
	state *State
	doubt doubt

	batch       batch
	redo        redo
	relinks     relinks
	spoiledARun bool // see Revision.Spoiled
}

func (r *repair) pass() error {
	defer r.redo.release()
	r.state.Tally = resolve.Tally{} // every key is counted anew
	r.state.Relinks = nil

	// The cursors of the merge have one half of the room's fixed part, and the batch the other.
	memory := r.Room.Fixed() / 2
	err := mergeIntents(r.Task, r.Env, r.state.Runs, memory, func(c *cursor) (more bool, err error) {
		// A batch ends only between keys, so that a key is judged on all its intents.
		if r.batch.isNewKey(c.key) {
			if r.batch.isFull(memory) {
				if err := r.repairBatch(); err != nil {
					return false, err
				}
			}
			r.batch.startKey()
		}
		r.batch.add(c)
		return true, nil
	})
	if err != nil {
		return err
	}
	if err := r.repairBatch(); err != nil {
		return err
	}
	if err := r.writeRelinks(); err != nil {
		return err
	}
	return r.writeRedo()
}

// repairBatch repairs the keys of the batch, and empties it.
func (r *repair) repairBatch() error {
	// Count the keys that are beyond doubt, and set the others aside.
	var keys [][]byte
	var doubted [][]entry
	for i := range r.batch.starts {
		entries := r.batch.entriesOf(i)
		first := &entries[0]
		if r.doubt == doubtAll || len(entries) > 1 || first.record.Refused() {
			keys = append(keys, first.record.Key())
			doubted = append(doubted, entries)
			continue
		}
		intent, _ := first.record.Decode(r.state.Runs[first.run].OldSegments)
		r.state.Tally.Add(&intent.Outcome)
	}

	// Work out what each must come to, and whether some run has written that.
	stored, err := r.Env.Lookup(r.Task, keys, nil)
	if err != nil {
		return err
	}
	verdicts := make([]verdict, len(doubted))
	for i, entries := range doubted {
		verdicts[i] = verdict{key: keys[i], entries: entries, stored: stored[i]}
		if err := r.judge(&verdicts[i]); err != nil {
			return fmt.Errorf("key %s: %w", r.Env.Rules.DescribeKey(keys[i]), err)
		}
	}
	if err := r.skipSame(verdicts); err != nil {
		return err
	}
	for i := range verdicts {
		r.findKeeper(&verdicts[i])
	}
	if err := r.confirmMovedRows(verdicts); err != nil {
		return err
	}

	if err := r.sizeWinners(verdicts); err != nil {
		return err
	}
	for i := range verdicts {
		if err := r.enforce(&verdicts[i]); err != nil {
			return err
		}
	}
	r.batch.reset()
	return nil
}

// enforce takes back what is wrong for a key, and has it written anew if nothing is right.
func (r *repair) enforce(v *verdict) error {
	rules := r.Env.Rules
	r.state.Tally.Add(&v.intent.Outcome)
	for i := range v.entries {
		e := &v.entries[i]
		if e == v.keeper {
			continue
		}
		rev := &r.state.Revisions[e.run]
		if e.intent.WritesAnything() && !rev.Void.Contains(e.place.intent) {
			rev.takeBack(r.state.Runs[e.run], rules, e)
		}
		if e.intent.Tombstone && !rev.Spoiled && rules.Overstates(e.intent.Sequence, &v.intent.Outcome, v.stored) {
			rev.Spoiled = true
			r.spoiledARun = true
		}
	}
	switch {
	case v.keeper == nil && v.intent.WritesAnything():
		return r.addRedo(v)
	case v.keeper != nil && rules.Binlog == binlog.Linked && !r.hasRightRecord(v.keeper, &v.intent):
		return r.relink(v)
	}
	return nil
}

// fetchOwn returns rows of the load's own files, or nil if there are none.
func (r *repair) fetchOwn(rows []resolve.RowID, columns *block.Schema) (*block.Block, error) {
	if len(rows) == 0 {
		return nil, nil
	}
	var fetched *block.Block
	err := r.Task.Wait(func() (err error) {
		fetched, err = rowfetch.Rows(r.Task.Context(), r.Own, rows, columns)
		return err
	})
	if err != nil {
		fetched.Release()
		return nil, fmt.Errorf("fetching rows: %w", err)
	}
	return fetched, nil
}
