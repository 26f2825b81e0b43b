package settle

import (
	"fmt"

	"github.com/cowseg/cowseg/binlog"
	"github.com/cowseg/cowseg/block"
	"github.com/cowseg/cowseg/flush/internal/resolve"
	"github.com/cowseg/cowseg/internal/rowfetch"
)

// A repair is one pass over a range of the keys of a State. It resolves each again from all of its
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

// pass repairs the keys of a range, in a state that has counted no key and has no relinks.
func (r *repair) pass(keys keyRange) error {
	defer r.redo.release()

	// The cursors of the merge have one half of the room's fixed part, and the batch the other.
	memory := r.Room.Fixed() / 2
	withinKey := false
	err := r.mergeIntents(r.state.Runs, keys, memory, func(c *cursor) (more bool, err error) {
		startsKey := !withinKey
		withinKey = c.keyRecurs
		if startsKey && !c.keyRecurs && r.doubt == doubtRepeats && !c.record.Refused() {
			r.countAsWritten(c)
			return true, nil
		}
		if startsKey {
			r.batch.startKey()
		}
		r.batch.add(c)

		// A batch ends only between keys, so that a key is judged on all its intents.
		if c.keyRecurs || r.keepLastInsert(c.key) || !r.batch.isFull(memory) {
			return true, nil
		}
		return true, r.repairBatch()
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

// countAsWritten counts a key that is beyond doubt.
func (r *repair) countAsWritten(c *cursor) {
	if c.isPlain {
		r.state.Tally.Keys[resolve.Inserted]++
		return
	}
	intent, _ := c.record.Decode(r.state.Runs[c.run].OldSegments)
	r.state.Tally.Add(&intent.Outcome)
}

// keepLastInsert repairs the latest key of the batch at once, and reports true, if every run that has
// it wrote a plain insert against this very version. Then the last of them is right as it is. Most keys
// that repeat in a large load are like that.
func (r *repair) keepLastInsert(key []byte) bool {
	if r.doubt != doubtRepeats {
		return false
	}
	entries := r.batch.entriesOf(len(r.batch.starts) - 1)
	for i := range entries {
		if !entries[i].record.IsPlain(key) {
			return false
		}
	}
	for i := range len(entries) - 1 {
		e := &entries[i]
		e.intent.Effect = resolve.Inserted
		r.state.Revisions[e.run].takeBack(r.state.Runs[e.run], r.Env.Rules, e)
	}
	r.state.Tally.Keys[resolve.Inserted]++
	r.batch.dropLatestKey()
	return true
}

// repairBatch repairs the keys of the batch, and empties it.
func (r *repair) repairBatch() error {
	keys := make([][]byte, len(r.batch.starts))
	for i := range keys {
		keys[i] = r.batch.entriesOf(i)[0].record.Key()
	}

	// Work out what each must come to, and whether some run has written that.
	stored, err := r.Env.Lookup(r.Task, keys, nil)
	if err != nil {
		return err
	}
	verdicts := make([]verdict, len(keys))
	for i := range verdicts {
		verdicts[i] = verdict{key: keys[i], entries: r.batch.entriesOf(i), stored: stored[i]}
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
		if e.intent.WritesAnything() && !rev.Void.Contains(e.place.Intent) {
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
