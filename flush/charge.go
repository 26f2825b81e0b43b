package flush

import (
	"github.com/cowseg/cowseg/flush/internal/run"
	"github.com/cowseg/cowseg/flush/internal/sched"
)

// What a memtable costs beyond its rows, in bytes: the state of the two writers.
const (
	memtableOverhead = 32 << 10
	columnOverhead   = 1 << 10
)

func (w *Writer) overhead() int64 {
	return memtableOverhead + columnOverhead*int64(w.opts.Schema.Len())
}

// measure sets the size and the charge of p.
func (w *Writer) measure(p *portion) {
	p.size = p.rows.Size()
	p.charge = w.charge(*p)
}

// charge returns what p must reserve. That includes the scratch space of its flush, so
// that a memtable can always be flushed without waiting for more.
func (w *Writer) charge(p portion) int64 {
	// Half of its size again is for columns that are being gathered and encoded, and for
	// old rows.
	charge := p.size + p.size/2 + run.PlanRowBytes*int64(p.rows.Len()) + w.overhead()
	if env := w.first.env; env.GathersAtOnce() || env.Rules.SkipUnchanged { // which gathers rows to compare them
		charge += p.size
	}
	for _, key := range keyColumns(p.rows) {
		charge += 2 * key.Size() // encoded, and in the intents
	}
	return charge + partialCharge(p)
}

// flushRoom returns the room for the flush of a memtable of this size and charge.
func (w *Writer) flushRoom(size, charge int64) sched.RoomSize {
	// Of the scratch space that was charged, one half is for the columns, and the other half
	// for old rows. So is half of the overhead, or a memtable of a few rows would have none.
	forOldRows := size/4 + memtableOverhead/2
	return sched.RoomSize{Held: charge, Fixed: charge - forOldRows, MaxFlexible: w.maxOldRowBytes()}
}

// repairRoom returns a room of these bytes for settling the load. A quarter is for reading
// intents, and the rest for rows.
func (w *Writer) repairRoom(bytes int64) sched.RoomSize {
	return sched.RoomSize{Held: bytes, Fixed: bytes / 4, MaxFlexible: w.maxOldRowBytes()}
}

// maxOldRowBytes keeps a task from taking more for old rows than a memtable takes for new ones.
func (w *Writer) maxOldRowBytes() int64 { return max(w.opts.MemtableSize, memtableOverhead) }

// maxScratchBytes is how much scratch data a load keeps in memory: half of a memtable, and
// some even if its memtables are tiny.
func maxScratchBytes(memtableSize int64) int64 { return max(memtableSize/2, 1<<20) }
