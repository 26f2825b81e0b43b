package run

import (
	"bytes"

	"github.com/cowseg/cowseg/binlog"
	"github.com/cowseg/cowseg/flush/internal/resolve"
	"github.com/cowseg/cowseg/flush/internal/sched"
	"github.com/cowseg/cowseg/internal/bufpool"
	"github.com/cowseg/cowseg/internal/limits"
)

// PlanRowBytes is about what sorting, planning and indexing take for a row, apart from
// its key.
const PlanRowBytes = 72

// A Plan gathers the outcomes of a run, in key order, before it is written. It knows each
// key by a number that its maker gives. A Plan is for one goroutine, and must be released.
type Plan struct {
	env      *Env
	run      *Run
	key      func(number uint32) []byte
	intents  resolve.Records
	nextMark uint32 // the number of intents at which one is due
	started  bool   // it has a key
	last     uint32 // the latest key
	cost     int64  // see resolve.Rules.Cost

	// For each row of the segment:
	after     []uint32    // its key; pooled
	afterOps  []binlog.Op // pooled
	inherited []int32     // in a partial update: its place in old, or -1 to start from the defaults
	carried   [][]byte    // if the load carries sequence values: its value

	// For each part of those rows, in a load of partial rows:
	parts    []plannedPart
	partRows []uint32 // in a flush, its row of the memtable

	// For each old row that has to be fetched:
	old     []resolve.RowID
	oldKeys [][]byte
	oldEnds []int64 // its bytes, added to those of the rows before it

	// For each before image:
	beforeOps   []binlog.Op
	beforeKeys  [][]byte      // in after mode, where the images have nothing else
	beforeLinks []binlog.Link // in linked mode

	tombstoneKeys, tombstoneSequences [][]byte
	parked                            []uint32 // the rows that are kept aside; see Flush.selectRows
}

// NewPlan returns an empty plan, which calls key to turn a key's number into the key.
func (e *Env) NewPlan(key func(number uint32) []byte) *Plan {
	return &Plan{
		env:      e,
		run:      new(Run),
		key:      key,
		intents:  resolve.Records{PartialRows: e.Rules.PartialRows},
		nextMark: limits.IntentsPerMark(),
	}
}

// expect makes room for so many keys at once, which spares the copies of growing.
func (p *Plan) expect(keys int) {
	p.after = bufpool.Grow(p.after, keys)
	p.afterOps = bufpool.Grow(p.afterOps, keys)
	if p.env.Rules.Keyed {
		p.intents.ExpectPlain(keys, min(len(p.key(0)), expectedKeyBytes))
	}
}

// expectedKeyBytes is the most that expect reckons with for a key. It is within PlanRowBytes.
const expectedKeyBytes = 16

// HasRoom reports whether room can hold p with one more outcome of this cost. An outcome
// that is too costly by itself is let in, or it could never be written.
func (p *Plan) HasRoom(room *sched.Room, cost int64) bool {
	return cost == 0 || room.Fits(p.cost+cost) || p.cost == 0
}

func (p *Plan) extend(first, last uint32) {
	if !p.started {
		p.started = true
		p.run.MinKey = bytes.Clone(p.key(first))
	}
	p.last = last
}

// Add takes the intent of the next key, which costs so much memory to write. The key and
// the intent's sequence value must outlive the plan.
func (p *Plan) Add(number uint32, in *resolve.Intent, stored *resolve.Stored, cost int64) {
	rules := p.env.Rules
	key := p.key(number)
	p.extend(number, number)
	p.cost += cost
	p.run.Tally.Add(&in.Outcome)
	p.run.AnyRefused = p.run.AnyRefused || in.Refused
	if rules.Keyed {
		p.mark(key)
		p.intents.Add(key, in)
	}
	if in.Effect.WritesRow() {
		p.addRow(number, in)
	}
	if rules.NeedsOldRow(&in.Outcome) {
		p.old = append(p.old, in.Old)
		p.oldKeys = append(p.oldKeys, key)
		p.oldEnds = append(p.oldEnds, p.oldBytes(0, len(p.oldEnds))+int64(stored.Size))
	}
	if rules.LogsBefore(in.Effect) {
		p.addBeforeImage(key, in)
	}
	if in.Tombstone {
		p.tombstoneKeys = append(p.tombstoneKeys, key)
		p.tombstoneSequences = append(p.tombstoneSequences, in.Sequence)
	}
	if in.Parked {
		p.park(number, in)
	}
	p.noteBarriers(in)
}

// oldBytes returns what the old rows from one place up to another take in memory.
func (p *Plan) oldBytes(from, to int) (bytes int64) {
	if to > 0 {
		bytes = p.oldEnds[to-1]
	}
	if from > 0 {
		bytes -= p.oldEnds[from-1]
	}
	return bytes
}

func (p *Plan) noteBarriers(in *resolve.Intent) {
	for i := range in.Steps {
		step := &in.Steps[i]
		least := p.run.LeastBarrier
		if resolve.IsBarrier(step) && (least == nil || bytes.Compare(step.Sequence, least) < 0) {
			p.run.LeastBarrier = bytes.Clone(step.Sequence)
		}
	}
}

// mark notes that the next intent will be that of key, if a mark is due.
func (p *Plan) mark(key []byte) {
	if p.intents.Len() < p.nextMark {
		return
	}
	p.nextMark = p.intents.Len() + limits.IntentsPerMark()
	p.run.Marks = append(p.run.Marks, Mark{
		Key:    bytes.Clone(key),
		Offset: p.intents.Size(),
		Place: Place{
			Intent: p.intents.Len(),
			After:  uint32(len(p.after)),
			Before: uint32(len(p.beforeOps)),
			Parked: uint32(len(p.parked)),
		},
	})
}

// addNewKeys is a faster Add for keys from the number first on, whose intents are all
// resolve.PlainInsert.
func (p *Plan) addNewKeys(first uint32, keys [][]byte) {
	p.mark(keys[0])
	p.addInserts(first, first+uint32(len(keys)))
	p.intents.AddPlain(keys)
}

// addInserts adds the rows in [from, to) as inserts, with no intents.
func (p *Plan) addInserts(from, to uint32) {
	p.extend(from, to-1)
	keys := int(to - from)
	p.run.Tally.Keys[resolve.Inserted] += int64(keys)
	p.after = bufpool.Grow(p.after, keys)
	p.afterOps = bufpool.Grow(p.afterOps, keys)
	for number := from; number < to; number++ {
		p.after = append(p.after, number)
		p.afterOps = append(p.afterOps, binlog.Insert)
	}
}

func (p *Plan) addRow(number uint32, in *resolve.Intent) {
	p.after = append(bufpool.Grow(p.after, 1), number)
	p.afterOps = append(bufpool.Grow(p.afterOps, 1), in.Effect.AfterOp())
	if p.env.Rules.Partial {
		old := int32(-1)
		if in.Inherits {
			old = int32(len(p.old)) // Add is about to put it there
		}
		p.inherited = append(p.inherited, old)
		p.addParts(in.Parts)
	}
	if p.env.Rules.MayCarrySequence {
		p.carried = append(p.carried, in.Sequence)
	}
}

func (p *Plan) addBeforeImage(key []byte, in *resolve.Intent) {
	p.beforeOps = append(p.beforeOps, in.Effect.BeforeOp())
	switch p.env.Rules.Binlog {
	case binlog.After:
		p.beforeKeys = append(p.beforeKeys, key)
	case binlog.Linked:
		p.beforeLinks = append(p.beforeLinks, binlog.Link(in.Old))
	}
}

// Seal ends the planning and puts the intents away. It returns the run, which is complete
// once the plan is written. rowSize is the average size of the load's rows in it.
func (p *Plan) Seal(t *sched.Task, room *sched.Room, rowSize int) (*Run, error) {
	r := p.run
	r.MaxKey = bytes.Clone(p.key(p.last))
	r.Rows = uint32(len(p.after))
	r.RowSize = rowSize
	r.OldBytes = p.oldBytes(0, len(p.old))
	if !p.env.Rules.Keyed {
		return r, nil // no other run or commit can touch these rows
	}
	intents, oldSegments := p.intents.Take()
	r.OldSegments = oldSegments
	var err error
	r.Intents, err = p.env.Files.Keep(t, intents, room)
	return r, err
}

// Release gives back the plan's memory. It may be called twice.
func (p *Plan) Release() {
	intents, _ := p.intents.Take()
	bufpool.Put(intents)
	bufpool.Put(p.after)
	bufpool.Put(p.afterOps)
	p.after = nil
	p.afterOps = nil
}
