package run

import (
	"github.com/cowseg/cowseg/binlog"
	"github.com/cowseg/cowseg/flush/internal/loadfiles"
	"github.com/cowseg/cowseg/flush/internal/resolve"
	"github.com/cowseg/cowseg/segment"
)

// A Run is what was written for some keys, all distinct: a part of one memtable, or of one
// repair. It is plain data. Once written it never changes: what later proves wrong in it is
// noted beside it, in a settle.Revision.
type Run struct {
	// These are known once the run is planned.

	MinKey, MaxKey []byte
	Tally          resolve.Tally
	AnyRefused     bool   // though other runs may yet let that key's row apply
	Rows           uint32 // in the segment, and so also the after images
	RowSize        int    // of one of the load's rows, on average
	OldBytes       int64  // of the old rows that it fetches, together
	// LeastBarrier is the lowest sequence value of its barriers, or nil; see resolve.IsBarrier.
	LeastBarrier []byte

	Intents     loadfiles.Scratch // none without a key
	OldSegments []string          // for decoding them
	// Marks let the intents be read from the middle. They only save time, so a token leaves them out.
	Marks  []Mark `json:"-"`
	Parked string // names a scratch segment of the rows that were stale, refused or the same

	// These are known once it is written. A file that has no name was not needed.

	SegmentName                 string
	Segment                     segment.Info
	Change                      Change
	FirstBefore                 uint32 // the row of Change where before images begin, if it holds them
	SegmentCopied, ChangeCopied int64
}

// A Place is where the outputs of one intent lie in its run.
type Place struct {
	Intent uint32 // its own number
	After  uint32 // its row in the segment, which is also that of its after image
	Before uint32 // its place among the before images
	Parked uint32 // its first row among those kept aside
}

// Pass moves p past an intent.
func (p *Place) Pass(record resolve.Record, rules *resolve.Rules) {
	p.Intent++
	if record.Effect().WritesRow() {
		p.After++
	}
	if rules.LogsBefore(record.Effect()) {
		p.Before++
	}
	p.Parked += record.ParkedRows()
}

// A Mark is a point among the intents of a run.
type Mark struct {
	Key    []byte // all intents before it have lesser keys
	Offset int64  // in the intents
	Place  Place
}

// A Change is a change file, or a segment that serves as its own.
type Change struct {
	binlog.File
	MinKey, MaxKey []byte
	Segments       []string // that its images lie in
}

// WrittenBytes returns the size of the run's files.
func (r *Run) WrittenBytes() int64 {
	if r.Change.Name == r.SegmentName {
		return r.Segment.Size
	}
	return r.Segment.Size + r.Change.Size
}
