package memtable

import (
	"bytes"

	"github.com/cowseg/cowseg/column"
	"github.com/cowseg/cowseg/internal/bufpool"
	"github.com/cowseg/cowseg/internal/keycodec"
	"github.com/cowseg/cowseg/internal/sequence"
)

// Sorted is the rows of a memtable by key, numbered from 0 in key order. Without
// a key, each row counts as its own, in arrival order. It is safe for concurrent
// use until Release, which ends every slice that it returned.
type Sorted struct {
	rows    Memtable // with its picks, keys and sequence values by key, then by arrival
	horizon []byte

	// Both are nil if no key repeats.
	starts  []uint32 // the first row of each key, and the end
	winners []uint32 // the last row of each key that is not stale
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

// Sort moves the rows of m into the result and leaves m empty. Of the rows of one
// key, the last wins whose sequence value is at least that of the winner before
// it. A delete below horizon, which is NULL or fits the sequence column, holds
// back nothing.
func (m *Memtable) Sort(horizon column.Value) *Sorted {
	s := m.take(horizon)
	if !strictlyAscending(&s.rows.keys) {
		items := sortKeys(&s.rows.keys)
		s.reorder(items)
		bufpool.Put(items)
	}
	return s
}

// take moves the rows of m into a Sorted that is still in arrival order.
func (m *Memtable) take(horizon column.Value) *Sorted {
	m.blocks.Seal()
	s := &Sorted{rows: *m}
	*m = *New(m.schema)
	if at := m.schema.Sequence(); at >= 0 {
		s.horizon = keycodec.Sequence(m.schema.Field(at).Type, horizon)
	}
	return s
}

// reorder puts what is known of each row in the order of items. The values stay where they are.
func (s *Sorted) reorder(items []item) {
	order := bufpool.Get[uint32](len(items))
	picks := bufpool.Get[column.Pick](len(items))
	defer bufpool.Put(order)
	keys := 0
	for i, it := range items {
		order[i] = it.row
		picks[i] = s.rows.picks[it.row]
		if it.word != repeated {
			keys++
		}
	}
	bufpool.Put(s.rows.picks)
	s.rows.picks = picks
	s.rows.keys.Reorder(order)
	s.rows.sequences.Reorder(order)
	s.reorderPartial(order)
	if keys == len(items) {
		return
	}

	// Some keys repeat. Note where the rows of each start, and which of them wins.
	s.starts = bufpool.Get[uint32](keys + 1)[:0]
	s.winners = bufpool.Get[uint32](keys)
	for i, it := range items {
		if it.word != repeated {
			s.starts = append(s.starts, uint32(i))
		}
	}
	s.starts = append(s.starts, uint32(len(items)))
	s.dropOverwritten()
	var steps []Step
	for key := range s.winners {
		steps, s.winners[key] = s.fold(steps[:0], key)
	}
}

// Len returns the number of distinct keys.
func (s *Sorted) Len() int {
	if s.winners != nil {
		return len(s.winners)
	}
	return s.rows.Len()
}

func (s *Sorted) winner(key int) uint32 {
	if s.winners != nil {
		return s.winners[key]
	}
	return uint32(key)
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
