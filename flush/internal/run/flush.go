package run

import (
	"github.com/cowseg/cowseg/block"
	"github.com/cowseg/cowseg/column"
	"github.com/cowseg/cowseg/flush/internal/resolve"
	"github.com/cowseg/cowseg/flush/internal/sched"
	"github.com/cowseg/cowseg/memtable"
)

// Rows is the rows of one flush by key. Its methods are those of [memtable.Sorted].
type Rows interface {
	Len() int
	Key(key int) []byte
	AppendSteps(dst []memtable.Step, key int) []memtable.Step
	Select(keys []uint32) (Selection, error)
	// SelectRows is called only for partial rows.
	SelectRows(rows []uint32) (Selection, error)
}

// Selection is the winning rows of some keys. Its methods are those of [memtable.Selection].
type Selection interface {
	Column(i int) ([]*column.Column, error)
	Block() (*block.Block, error)
	Release()
}

// A Flush writes the rows that one memtable has for one tablet. That makes one run, unless
// the old rows that it needs would not fit its room at once.
type Flush struct {
	Env     *Env
	Rows    Rows
	RowSize int // of a row, on average
	// HasDeletes is false if all of Rows are known to be writes.
	HasDeletes bool
	Room       *sched.Room
	// Planned is called once all the runs are planned, before the last is written.
	Planned func([]*Run)

	runs []*Run
}

// Write looks up, resolves and writes the rows. It returns the runs that it began, after
// an error too.
func (f *Flush) Write(t *sched.Task) ([]*Run, error) {
	err := f.writeRuns(t)
	return f.runs, err
}

func (f *Flush) writeRuns(t *sched.Task) error {
	rules := f.Env.Rules
	plan := f.newPlan()
	defer func() { plan.Release() }()
	if f.Rows.Len() > LookupKeys {
		plan.expect(f.Rows.Len())
	}

	// Most rows of a large load are plain inserts, which need no resolving.
	plain := rules.InsertsPlainly()
	if plain && !rules.Keyed {
		plan.addInserts(0, uint32(f.Rows.Len()))
		return f.writeRun(t, plan, true)
	}
	// With no delete and no sequence value among them, the writes of a key come to the last one.
	onlyWrites := !f.HasDeletes && rules.Schema.Sequence() < 0

	var keys [][]byte
	var found []*resolve.Stored
	var steps []memtable.Step
	for from := 0; from < f.Rows.Len(); from += LookupKeys {
		// Ask the table what it holds for the next batch of keys.
		keys = keys[:0]
		for number := from; number < min(from+LookupKeys, f.Rows.Len()); number++ {
			keys = append(keys, f.Rows.Key(number))
		}
		var err error
		found, err = f.Env.Lookup(t, keys, found)
		if err != nil {
			return err
		}
		same, err := f.findSame(t, from, found)
		if err != nil {
			return err
		}

		// Resolve each against that, and add it to the plan.
		for i := 0; i < len(found); i++ {
			number := uint32(from + i)
			stored := found[i]
			if plain && onlyWrites && stored == nil {
				newKeys := keys[i:][:leadingNils(found[i:])]
				plan.addNewKeys(number, newKeys)
				i += len(newKeys) - 1
				continue
			}
			steps = f.Rows.AppendSteps(steps[:0], int(number))
			if plain && stored == nil && resolve.IsOneWrite(steps) {
				plan.addNewKeys(number, keys[i:i+1])
				continue
			}
			intent, err := rules.Intend(stored, steps)
			if err != nil {
				return err
			}
			if same.Contains(number) {
				intent.Skip()
			}
			cost := rules.Cost(&intent.Outcome, stored)
			if !plan.HasRoom(f.Room, cost) {
				// No more old rows fit, so the keys so far become a run of their own.
				if err := f.writeRun(t, plan, false); err != nil {
					return err
				}
				plan.Release()
				plan = f.newPlan()
			}
			plan.Add(number, &intent, stored, cost)
		}
	}
	return f.writeRun(t, plan, true)
}

// leadingNils returns how many keys come before the first that is stored.
func leadingNils(found []*resolve.Stored) int {
	for i, stored := range found {
		if stored != nil {
			return i
		}
	}
	return len(found)
}

func (f *Flush) newPlan() *Plan {
	return f.Env.NewPlan(func(number uint32) []byte { return f.Rows.Key(int(number)) })
}

func (f *Flush) writeRun(t *sched.Task, p *Plan, last bool) error {
	r, err := p.Seal(t, f.Room, f.RowSize)
	if err != nil {
		return err
	}
	r.Parked, err = f.park(t, p.parked)
	if err != nil {
		return err
	}
	f.runs = append(f.runs, r)
	if last {
		f.Planned(f.runs)
	}
	if f.Env.GathersAtOnce() {
		return f.writeGathered(t, p)
	}
	return f.writeLazily(t, p)
}

// writeLazily gathers each column just before it is encoded, so that it is in cache
// and the sorted rows never exist all at once.
func (f *Flush) writeLazily(t *sched.Task, p *Plan) error {
	after := cutRowGroups(len(p.after), f.RowSize, f.Env.Segment.RowGroupRows)
	for i, group := range after {
		rows, err := f.Rows.Select(p.after[group.from:group.to])
		if err != nil {
			return err
		}
		defer rows.Release()
		after[i].column = func(_ *sched.Task, col int) ([]*column.Column, error) { return rows.Column(col) }
	}
	return p.write(t, f.Room, nil, after)
}

// writeGathered first copies the rows into one block, in key order.
func (f *Flush) writeGathered(t *sched.Task, p *Plan) error {
	if len(p.after) == 0 {
		return p.Write(t, f.Room, nil)
	}
	numbers := p.after
	if f.Env.Rules.PartialRows {
		numbers = p.partRows
	}
	given, err := f.gather(numbers)
	if err != nil {
		return err
	}
	defer given.Release()
	return p.Write(t, f.Room, given)
}
