package resolve

import (
	"encoding/binary"

	"github.com/cowseg/cowseg/internal/bufpool"
	"github.com/cowseg/cowseg/memtable"
)

// A Record is one encoded intent. A run's intents are a record for each key, in key order,
// each after its size as a uvarint. A prepared load stores them; see settle.Saved.
//
//	flags                             1 byte
//	key                               uvarint size, bytes
//	and, unless the intent is PlainInsert:
//	  stale rows, winner, old segment, old row     uvarints
//	  sequence value of the outcome                uvarint size, bytes
//	  each step: rows×2 + delete, stale rows       uvarints
//	             its sequence value                uvarint size, bytes
//
// Where a key's row and records lie in the run's files follows from counting the
// flags of the records before it.
type Record []byte

// The first byte of a record is the effect and these.
const (
	effectMask    = 3
	flagInherits  = 1 << 2
	flagTombstone = 1 << 3
	flagParked    = 1 << 4
	flagRefused   = 1 << 5
	flagSame      = 1 << 7
)

func flagIf(set bool, flag byte) byte {
	if set {
		return flag
	}
	return 0
}

// Records builds the intents of a run. The zero value is empty.
type Records struct {
	data     []byte // pooled
	record   []byte // the one being built
	segments []string
	numbers  map[string]int // of segments
}

// Add appends the intent of the next key. It borrows both.
func (rs *Records) Add(key []byte, in *Intent) {
	flags := byte(in.Effect) | flagIf(in.Inherits, flagInherits) | flagIf(in.Tombstone, flagTombstone) |
		flagIf(in.Parked, flagParked) | flagIf(in.Refused, flagRefused) | flagIf(in.Same, flagSame)
	record := append(rs.record[:0], flags)
	record = appendSized(record, key)
	if !in.isPlain() {
		record = appendNumbers(record, in.Stale, in.Winner, rs.segmentNumber(in.Old.Segment), int(in.Old.Row))
		record = appendSized(record, in.Sequence)
		for _, step := range in.Steps {
			record = appendStep(record, step)
		}
	}
	rs.record = record
	rs.data = bufpool.Grow(rs.data, binary.MaxVarintLen64+len(record))
	rs.data = appendSized(rs.data, record)
}

func (rs *Records) segmentNumber(name string) int {
	n, ok := rs.numbers[name]
	if !ok {
		if rs.numbers == nil {
			rs.numbers = make(map[string]int)
		}
		n = len(rs.segments)
		rs.numbers[name] = n
		rs.segments = append(rs.segments, name)
	}
	return n
}

// Take returns the records, in pooled memory that the caller now owns, and the segments
// of old rows, which the records name by position. It leaves rs empty.
func (rs *Records) Take() (data []byte, segments []string) {
	taken := *rs
	*rs = Records{}
	return taken.data, taken.segments
}

func appendStep(dst []byte, step memtable.Step) []byte {
	dst = appendNumbers(dst, step.Rows*2+int(flagIf(step.Delete, 1)), step.Stale)
	return appendSized(dst, step.Sequence)
}

func appendSized(dst, b []byte) []byte {
	return append(binary.AppendUvarint(dst, uint64(len(b))), b...)
}

func appendNumbers(dst []byte, numbers ...int) []byte {
	for _, n := range numbers {
		dst = binary.AppendUvarint(dst, uint64(n))
	}
	return dst
}

// CutRecord returns the first record of data and what follows it, or nil and data if that
// holds only a part of one.
func CutRecord(data []byte) (Record, []byte) {
	size, header := binary.Uvarint(data)
	end := header + int(size)
	if header <= 0 || end > len(data) {
		return nil, data
	}
	return Record(data[header:end]), data[end:]
}

// Effect returns that of the intent, without decoding it.
func (r Record) Effect() Effect { return Effect(r[0] & effectMask) }

// Parked returns that of the intent, without decoding it.
func (r Record) Parked() bool { return r[0]&flagParked != 0 }

// Refused returns that of the intent, without decoding it.
func (r Record) Refused() bool { return r[0]&flagRefused != 0 }

// Key returns the key, which points into r.
func (r Record) Key() []byte {
	rest := fields(r[1:])
	return rest.sized()
}

// oneWrite is the steps of PlainInsert.
var oneWrite = Steps{appendStep(nil, PlainInsert.Steps[0])}

// Decode returns the intent, and apart from it its steps. Both point into r.
func (r Record) Decode(segments []string) (Intent, Steps) {
	var in Intent
	in.Effect = r.Effect()
	in.Inherits = r[0]&flagInherits != 0
	in.Tombstone = r[0]&flagTombstone != 0
	in.Same = r[0]&flagSame != 0
	in.Refused = r.Refused()
	in.Parked = r.Parked()
	rest := fields(r[1:])
	rest.sized() // the key
	if len(rest) == 0 {
		return in, oneWrite
	}
	in.Stale = rest.number()
	in.Winner = rest.number()
	in.Old.Segment = segments[rest.number()]
	in.Old.Row = uint32(rest.number())
	in.Sequence = rest.sized()
	return in, Steps{rest}
}

// Steps are those of a record, decoded one at a time.
type Steps struct{ rest fields }

// More reports whether a step is left.
func (s *Steps) More() bool { return len(s.rest) > 0 }

// Next returns the next step.
func (s *Steps) Next() memtable.Step {
	rows := s.rest.number()
	stale := s.rest.number()
	return memtable.Step{Delete: rows&1 != 0, Rows: rows / 2, Stale: stale, Sequence: s.rest.sized()}
}

// fields is the unread part of a record.
type fields []byte

func (f *fields) number() int {
	n, size := binary.Uvarint(*f)
	*f = (*f)[size:]
	return int(n)
}

func (f *fields) sized() []byte {
	size := f.number()
	b := (*f)[:size:size]
	*f = (*f)[size:]
	return b
}
