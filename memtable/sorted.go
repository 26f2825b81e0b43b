package memtable

import (
	"bytes"

	"github.com/cowseg/cowseg/internal/bufpool"
	"github.com/cowseg/cowseg/internal/sequence"
)

// Sorted is the rows of a memtable by key, numbered from 0 in key order. Without
// a key, each row counts as its own, in arrival order. It is safe for concurrent
// use until Release, which ends every slice that it returned.
type Sorted struct {
	rows    Memtable // with its picks, keys and sequence values by key, then by arrival
	horizon []byte

	starts  []uint32 // the first row of each key, and the end; nil if no key repeats
	winners []uint32 // the last row of each key that is not stale; nil if no row can be
}

// Step is what one or more like rows, one after the other, do to their key.
type Step struct {
	Delete bool
	// Sequence compares with bytes.Compare as the sequence values do. It is empty
	// for NULL, and if there is no sequence column.
	Sequence []byte
	Rows     int
	// Stale counts the rows that came next and were dropped, because their
	// sequence values were lower.
	Stale int

	// The rest is set only for partial rows; see [Memtable.ApplyPartial].

	// Columns are those that the step sets, less any that a later step is sure to overwrite.
	Columns ColumnSet
	// Row has their values, unless there are none. It is a number for [Sorted.SelectRows].
	Row uint32
	// Carries means that the step lacks the sequence column. It always applies, and keeps the
	// value that the key holds.
	Carries bool
}

// Len returns the number of distinct keys.
func (s *Sorted) Len() int {
	if s.starts != nil {
		return len(s.starts) - 1
	}
	return s.rows.Len()
}

func (s *Sorted) winner(key int) uint32 {
	switch {
	case s.starts == nil:
		return uint32(key)
	case s.winners == nil:
		return s.starts[key+1] - 1
	}
	return s.winners[key]
}

// Key returns a key as [block.Schema.EncodeKeys] encodes it, or nil if the schema
// has none. It must not be written.
func (s *Sorted) Key(key int) []byte {
	if s.rows.keys.Len() == 0 {
		return nil
	}
	return s.rows.keys.At(int(s.winner(key)))
}

// AppendSteps appends what the rows of a key do, in order; the last step is the
// winner's. Whatever is stored under the key, the steps that apply to it are
// those from the first whose sequence value is at least the stored one. Only
// after a step that Carries must the next be judged anew.
func (s *Sorted) AppendSteps(dst []Step, key int) []Step {
	if s.starts == nil {
		return append(dst, s.step(s.winner(key)))
	}
	dst, _ = s.fold(dst, key)
	return dst
}

func (s *Sorted) step(row uint32) Step {
	step := Step{Delete: s.rows.picks[row].Source == deleteSource, Rows: 1}
	if s.rows.sequences.Len() > 0 {
		step.Sequence = s.rows.sequences.At(int(row))
	}
	if s.rows.partial != nil {
		step.Columns = s.rows.partial[row].columns
		step.Row = row
		step.Carries = s.rows.partial[row].carries
		if step.Carries {
			step.Sequence = nil
		}
	}
	return step
}

// makesStale reports whether next is stale after last, whatever is stored under their key.
func (s *Sorted) makesStale(last, next *Step) bool {
	return !next.Carries && !sequence.Applies(next.Sequence, sequence.Held(last.Sequence, last.Delete, s.horizon))
}

// canJoin reports whether two steps, one after the other, are alike and need at most one row of values.
func canJoin(last, next *Step) bool {
	alike := next.Delete == last.Delete && next.Carries == last.Carries && bytes.Equal(next.Sequence, last.Sequence)
	return alike && (last.Columns.IsEmpty() || next.Columns.IsEmpty())
}

// fold appends the steps of a key, and returns the last of its rows that is not stale.
func (s *Sorted) fold(dst []Step, key int) (steps []Step, winner uint32) {
	winner = s.starts[key]
	dst = append(dst, s.step(winner))
	for row := winner + 1; row < s.starts[key+1]; row++ {
		last := &dst[len(dst)-1]
		next := s.step(row)
		switch {
		case s.makesStale(last, &next):
			last.Stale++
			continue
		case canJoin(last, &next):
			last.Rows++
			if !next.Columns.IsEmpty() {
				last.Columns = next.Columns
				last.Row = next.Row
			}
		default:
			dst = append(dst, next)
		}
		winner = row
	}
	return dst, winner
}

// Release drops the rows. Columns that were taken from s stay valid.
func (s *Sorted) Release() {
	s.rows.Release()
	bufpool.Put(s.starts)
	bufpool.Put(s.winners)
	s.starts = nil
	s.winners = nil
}
