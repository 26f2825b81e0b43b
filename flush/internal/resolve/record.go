package resolve

import (
	"encoding/binary"
	"math/bits"

	"github.com/cowseg/cowseg/internal/bufpool"
	"github.com/cowseg/cowseg/internal/columnset"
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
//	  with flagPartial: how many parts; each one's intent and step     uvarints
//	  each step: rows×2 + delete, stale rows       uvarints
//	             its sequence value                uvarint size, bytes
//	             with flagPartial: 1 if it carries that value, else 0  uvarint
//	                               the bitmap of its columns           uvarint size, bytes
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
	flagPartial   = 1 << 6 // it is of a load of partial rows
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
	PartialRows bool // they are of such a load

	data     []byte // pooled
	count    uint32
	record   []byte // the one being built
	segments []string
	numbers  map[string]int // of segments
}

// Add appends the intent of the next key. It borrows both.
func (rs *Records) Add(key []byte, in *Intent) {
	flags := byte(in.Effect) | flagIf(in.Inherits, flagInherits) | flagIf(in.Tombstone, flagTombstone) |
		flagIf(in.Parked, flagParked) | flagIf(in.Refused, flagRefused) | flagIf(in.Same, flagSame)
	flags |= flagIf(rs.PartialRows, flagPartial)
	record := append(rs.record[:0], flags)
	record = appendSized(record, key)
	if !in.isPlain() {
		record = appendNumbers(record, in.Stale, in.Winner, rs.segmentNumber(in.Old.Segment), int(in.Old.Row))
		record = appendSized(record, in.Sequence)
		if rs.PartialRows {
			record = appendParts(record, in.Parts)
		}
		for i := range in.Steps {
			record = appendStep(record, &in.Steps[i], rs.PartialRows)
		}
	}
	rs.record = record
	rs.data = bufpool.Grow(rs.data, binary.MaxVarintLen64+len(record))
	rs.data = appendSized(rs.data, record)
	rs.count++
}

// AddPlain is a faster Add for keys whose intents are all [PlainInsert].
func (rs *Records) AddPlain(keys [][]byte) {
	size := 0
	for _, key := range keys {
		size += sizedBytes(plainBytes(len(key)))
	}
	data := bufpool.Grow(rs.data, size)
	for _, key := range keys {
		data = binary.AppendUvarint(data, uint64(plainBytes(len(key))))
		data = appendSized(append(data, byte(Inserted)), key)
	}
	rs.data = data
	rs.count += uint32(len(keys))
}

// ExpectPlain makes room for the plain inserts of so many keys of this size.
func (rs *Records) ExpectPlain(keys, keyBytes int) {
	rs.data = bufpool.Grow(rs.data, keys*sizedBytes(plainBytes(keyBytes)))
}

// plainBytes returns the size of the record of [PlainInsert]: its flags and its key.
func plainBytes(keyBytes int) int { return 1 + sizedBytes(keyBytes) }

// sizedBytes returns what appendSized appends for n bytes.
func sizedBytes(n int) int { return (bits.Len(uint(n)|1)+6)/7 + n }

// Len returns the number of intents so far.
func (rs *Records) Len() uint32 { return rs.count }

// Size returns their bytes.
func (rs *Records) Size() int64 { return int64(len(rs.data)) }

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
	*rs = Records{PartialRows: rs.PartialRows}
	return taken.data, taken.segments
}

func appendStep(dst []byte, step *memtable.Step, partial bool) []byte {
	dst = appendNumbers(dst, step.Rows*2+int(flagIf(step.Delete, 1)), step.Stale)
	dst = appendSized(dst, step.Sequence)
	if partial {
		columns := columnset.Bitmap(step.Columns)
		dst = appendNumbers(dst, int(flagIf(step.Carries, 1)), len(columns))
		dst = append(dst, columns...)
	}
	return dst
}

func appendParts(dst []byte, parts []Part) []byte {
	dst = appendNumbers(dst, len(parts))
	for _, part := range parts {
		dst = appendNumbers(dst, part.Intent, part.Step)
	}
	return dst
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

// CutShortPlain is a faster CutRecord for a [PlainInsert] whose sizes take one byte each. It also returns
// the key. For any other record it returns nil.
func CutShortPlain(data []byte) (_ Record, key, rest []byte) {
	const header = 3 // the size of the record, its flags, and the size of its key
	if len(data) < header || data[0] >= 0x80 || data[1] != byte(Inserted) {
		return nil, nil, data
	}
	end := 1 + int(data[0])
	if end != header+int(data[2]) || end > len(data) {
		return nil, nil, data
	}
	return data[1:end], data[header:end:end], data[end:]
}

// Effect returns that of the intent, without decoding it.
func (r Record) Effect() Effect { return Effect(r[0] & effectMask) }

// Parked returns that of the intent, without decoding it.
func (r Record) Parked() bool { return r[0]&flagParked != 0 }

// ParkedRows returns how many rows were kept aside for the intent.
func (r Record) ParkedRows() (rows uint32) {
	if !r.Parked() {
		return 0
	}
	if r[0]&flagPartial == 0 {
		return 1
	}
	for _, steps := r.Decode(nil); steps.More(); {
		if !steps.Next().Columns.IsEmpty() {
			rows++
		}
	}
	return rows
}

// Refused returns that of the intent, without decoding it.
func (r Record) Refused() bool { return r[0]&flagRefused != 0 }

// Key returns the key, which points into r.
func (r Record) Key() []byte {
	rest := fields(r[1:])
	return rest.sized()
}

// IsPlain reports whether the intent is [PlainInsert], given its key.
func (r Record) IsPlain(key []byte) bool {
	return r[0] == byte(Inserted) && len(r) == plainBytes(len(key))
}

// oneWrite is the steps of PlainInsert.
var oneWrite = Steps{rest: appendStep(nil, &PlainInsert.Steps[0], false)}

// Decode returns the intent, and apart from it its steps. Both point into r. Of its parts it has
// only the ids, and without segments it has no name for that of the old row.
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
	if number := rest.number(); segments != nil {
		in.Old.Segment = segments[number]
	}
	in.Old.Row = uint32(rest.number())
	in.Sequence = rest.sized()
	partial := r[0]&flagPartial != 0
	if partial {
		in.Parts = make([]Part, rest.number())
		for i := range in.Parts {
			in.Parts[i].Intent = rest.number()
			in.Parts[i].Step = rest.number()
		}
	}
	return in, Steps{rest: rest, partial: partial}
}

// Steps are those of a record, decoded one at a time.
type Steps struct {
	rest    fields
	partial bool
}

// More reports whether a step is left.
func (s *Steps) More() bool { return len(s.rest) > 0 }

// Next returns the next step.
func (s *Steps) Next() memtable.Step {
	rows := s.rest.number()
	stale := s.rest.number()
	step := memtable.Step{Delete: rows&1 != 0, Rows: rows / 2, Stale: stale, Sequence: s.rest.sized()}
	if s.partial {
		step.Carries = s.rest.number() != 0
		step.Columns = columnset.FromBitmap(s.rest.sized())
	}
	return step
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
