package settle

import (
	"bytes"
	"fmt"

	"github.com/cowseg/cowseg/flush/internal/meter"
	"github.com/cowseg/cowseg/flush/internal/resolve"
	"github.com/cowseg/cowseg/flush/internal/run"
	"github.com/cowseg/cowseg/internal/rowfetch"
)

// A redo is the run that a repair is gathering, of the keys that it writes anew.
type redo struct {
	plan        *run.Plan // nil while there is no key
	keys        [][]byte
	winners     []resolve.RowID // the rows to write, in the load's own files
	winnerBytes int
	rows        int // that it writes, each from one winner or from several parts
}

func (d *redo) release() {
	if d.plan != nil {
		d.plan.Release()
	}
	*d = redo{}
}

// appendWinners appends where the row that v writes lies in the load's own files, or each of its parts.
func (r *repair) appendWinners(rows []resolve.RowID, v *verdict) []resolve.RowID {
	if !r.Env.Rules.PartialRows {
		return append(rows, r.rowOf(&v.entries[v.intent.Winner], 0))
	}
	for _, part := range v.intent.Parts {
		rows = append(rows, r.rowOf(&v.entries[part.Intent], part.Step))
	}
	return rows
}

// rowOf returns where the values of a memtable's intent lie. Of partial rows, it is those of one step.
func (r *repair) rowOf(e *entry, step int) resolve.RowID {
	source := r.state.Runs[e.run]
	if e.intent.Parked {
		return resolve.RowID{Segment: source.Parked, Row: e.place.Parked + uint32(step)}
	}
	return resolve.RowID{Segment: source.SegmentName, Row: e.place.After}
}

// sizeWinners sets the rowSize of each verdict whose row is to be written anew.
func (r *repair) sizeWinners(verdicts []verdict) error {
	var redone []*verdict
	for i := range verdicts {
		if v := &verdicts[i]; v.keeper == nil && v.intent.Effect.WritesRow() {
			redone = append(redone, v)
		}
	}
	return r.sizeRows(redone)
}

// sizeRows sets the rowSize of verdicts that write a row.
func (r *repair) sizeRows(verdicts []*verdict) error {
	if len(verdicts) == 0 {
		return nil
	}
	var rows []resolve.RowID
	var owners []*verdict // of each row
	for _, v := range verdicts {
		v.rowSize = 0
		rows = r.appendWinners(rows, v)
		for len(owners) < len(rows) {
			owners = append(owners, v)
		}
	}
	return r.Task.Wait(func() error {
		sizes, err := rowfetch.Sizes(r.Task.Context(), r.Own, rows, r.Env.Rules.Given)
		if err != nil {
			return fmt.Errorf("sizing rows: %w", err)
		}
		for i, v := range owners {
			v.rowSize += sizes[i]
		}
		return nil
	})
}

// addRedo has the key of v written anew. The keys come in order.
func (r *repair) addRedo(v *verdict) error {
	d := &r.redo
	intent := v.intent

	// Unlike in a flush, nothing has paid for the key and the row yet. The key is held here
	// and in its intent, and the row as fetched and as put in key order.
	cost := r.Env.Rules.Cost(&intent.Outcome, v.stored) + int64(2*len(v.key)+run.PlanRowBytes)
	if intent.Effect.WritesRow() {
		cost += 2 * v.rowSize
	}
	if len(intent.Parts) > 0 {
		cost += v.rowSize // the row that is put together from them
	}
	if d.plan != nil && !d.plan.HasRoom(r.Room, cost) {
		if err := r.writeRedo(); err != nil {
			return err
		}
	}
	if d.plan == nil {
		d.plan = r.Env.NewPlan(func(number uint32) []byte { return d.keys[number] })
	}

	if intent.Effect.WritesRow() {
		d.winners = r.appendWinners(d.winners, v)
		d.winnerBytes += int(v.rowSize)
		d.rows++
	}
	// The batch that the key and the sequence value point into is about to be reused.
	d.keys = append(d.keys, bytes.Clone(v.key))
	intent.Sequence = bytes.Clone(intent.Sequence)
	d.plan.Add(uint32(len(d.keys)-1), &intent, v.stored, cost)
	return nil
}

// writeRedo writes the keys that were gathered, if any, as one more run of the state.
func (r *repair) writeRedo() error {
	d := &r.redo
	if d.plan == nil {
		return nil
	}
	defer d.release()
	written, err := d.plan.Seal(r.Task, r.Room, d.winnerBytes/max(d.rows, 1))
	if err != nil {
		return err
	}
	given, err := r.fetchOwn(d.winners, r.Env.Rules.Given)
	if err != nil {
		return err
	}
	defer given.Release()
	if err := d.plan.Write(r.Task, r.Room, given); err != nil {
		return err
	}
	r.state.Runs = append(r.state.Runs, written)
	r.state.Revisions = append(r.state.Revisions, Revision{})
	r.Env.Meter.Add(meter.RepairedKeys, int64(len(d.keys)))
	return nil
}
