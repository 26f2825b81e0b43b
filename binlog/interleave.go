package binlog

import (
	"bytes"
	"errors"
	"iter"

	"github.com/cowseg/cowseg/block"
	"github.com/cowseg/cowseg/column"
	"github.com/cowseg/cowseg/internal/keycodec"
)

// The numbers of the two sides, as the sources of a gather.
const (
	afterSource = iota
	beforeSource
)

// A side is one half of a file, as the merge of the two walks through it.
type side struct {
	next   func() (piece, error, bool)
	ended  bool
	images *block.Block // the batch in hand, in the schema of the output
	ops    []Op
	links  []Link // of the batch in hand, if the file holds links
	keys   keycodec.Keys
	at     int
}

func (s *side) hasRecord() bool { return s.at < len(s.ops) }

// ready reports whether s has a record in hand or will never have one.
func (s *side) ready() bool { return s.ended || s.hasRecord() }

// release drops the batch in hand.
func (s *side) release() {
	s.images.Release()
	s.keys.Free()
	s.images = nil
	s.ops = nil
	s.links = nil
	s.at = 0
}

// refill takes the next batch if the one in hand is used up.
func (s *side) refill(r *Reader, want *block.Schema) error {
	if s.ready() {
		return nil
	}
	var previous []byte
	if len(s.links) > 0 {
		previous = append([]byte{}, s.keys.At(s.at-1)...) // not nil, even for an empty key
	}
	s.release()
	b, err, ok := s.next()
	s.ended = !ok
	if s.ended || err != nil {
		return err
	}
	defer b.Block.Release()
	s.keys.Append(keyColumns(r.schema, b.Block.View()))
	// The writer of links never saw these keys, and they are the sign of a wrong segment.
	if b.links != nil {
		if at := firstOutOfOrder(previous, &s.keys); at >= 0 {
			return r.misplaced(b.links[at])
		}
	}
	s.links = b.links
	s.ops = b.Ops
	s.images, err = b.Block.View().Evolve(want)
	return err
}

// firstOutOfOrder returns the first of keys that is not above the one ahead of it, or -1.
// previous, unless nil, is ahead of them all.
func firstOutOfOrder(previous []byte, keys *keycodec.Keys) int {
	for i := range keys.Len() {
		key := keys.At(i)
		if (i > 0 || previous != nil) && bytes.Compare(previous, key) >= 0 {
			return i
		}
		previous = key
	}
	return -1
}

// errUnpaired means that an update lacks one of its images.
var errUnpaired = damaged("its before and after images do not pair up")

// misplaced returns the error for a link that leads to a row of the wrong key.
func (r *Reader) misplaced(link Link) error {
	return r.segments.blame(link.Segment, damaged("its row %d does not have the key that %s expects there", link.Row, r.name))
}

// keyColumns returns the columns of b that are the key of schema.
func keyColumns(schema *block.Schema, b block.View) []column.View {
	var cols []column.View
	for _, name := range schema.KeyNames() {
		cols = append(cols, b.Column(b.Schema().Index(name)))
	}
	return cols
}

// interleave emits the records of both halves in key order.
func (r *Reader) interleave(want *block.Schema, afters, befores iter.Seq2[piece, error], batchRows int, emit func(Batch) bool) error {
	var sides [2]side
	for i, records := range [...]iter.Seq2[piece, error]{afters, befores} {
		next, stop := iter.Pull2(records)
		defer stop()
		defer sides[i].release()
		sides[i].next = next
	}
	after := &sides[afterSource]
	before := &sides[beforeSource]
	var picks []column.Pick
	for {
		if err := after.refill(r, want); err != nil {
			return err
		}
		if err := before.refill(r, want); err != nil || after.ended && before.ended {
			return err
		}
		var ops []Op
		var unpaired error
		picks, ops, unpaired = pickInOrder(picks[:0], after, before, r.Mode(), batchRows)
		// One gather takes them all, unless they are too large for one block. The picks that remain
		// are always the last len(ops).
		for len(ops) > 0 {
			b, err := gatherSides(after, before, picks[len(picks)-len(ops):], ops)
			if err != nil {
				return err
			}
			ops = ops[len(b.Ops):]
			if !emit(b) {
				return nil
			}
		}
		if unpaired != nil && before.at < len(before.links) {
			return r.misplaced(before.links[before.at])
		}
		if unpaired != nil {
			return unpaired
		}
	}
}

// pickInOrder takes records from the two sides until one needs a refill or the batch is full.
// If it finds an update that lacks its other image, it returns an error together with the
// valid picks that came before.
func pickInOrder(picks []column.Pick, after, before *side, mode Mode, batchRows int) ([]column.Pick, []Op, error) {
	ops := make([]Op, 0, min(batchRows+1, len(after.ops)-after.at+len(before.ops)-before.at))
	take := func(source uint32, s *side) {
		picks = append(picks, column.Pick{Source: source, Row: uint32(s.at)})
		ops = append(ops, s.ops[s.at])
		s.at++
	}
	for len(ops) < batchRows && after.ready() && before.ready() && (after.hasRecord() || before.hasRecord()) {
		// order compares the after side's key with the before side's. A side that has ended counts as
		// the greater.
		order := -1
		if after.ended {
			order = 1
		} else if !before.ended {
			order = bytes.Compare(after.keys.At(after.at), before.keys.At(before.at))
		}
		switch {
		case order < 0 && (mode == After || after.ops[after.at] == Insert): // an after image that stands alone
			take(afterSource, after)
		case order > 0 && before.ops[before.at] == Delete:
			take(beforeSource, before)
		case order != 0 || before.ops[before.at] != UpdateBefore || after.ops[after.at] != UpdateAfter:
			return picks, ops, errUnpaired
		case len(ops) > 0 && len(ops)+2 > batchRows: // the update goes whole into the next batch
			return picks, ops, nil
		default:
			take(beforeSource, before)
			take(afterSource, after)
		}
	}
	return picks, ops, nil
}

// gatherSides returns the picked records, or as many of the first as fit a block.
func gatherSides(after, before *side, picks []column.Pick, ops []Op) (Batch, error) {
	sides := [...]*side{after, before}
	first := picks[0]
	last := picks[len(picks)-1]
	if first.Source == last.Source && int(last.Row-first.Row) == len(picks)-1 {
		// The picks are consecutive rows of one side, which need no copy.
		return Batch{Block: sides[first.Source].images.View().Slice(int(first.Row), int(last.Row)+1).Share(), Ops: ops}, nil
	}
	// Halve the records until they fit, or until one record or one update is left.
	sources := []block.View{after.images.View(), before.images.View()}
	for n := len(picks); ; {
		b, err := block.Gather(sources, picks[:n])
		shorter := wholeUpdates(ops, n/2)
		if !errors.Is(err, column.ErrLimit) || shorter == n {
			return Batch{Block: b, Ops: ops[:n:n]}, err
		}
		n = shorter
	}
}

// wholeUpdates returns the greatest length up to n at which ops can be cut without parting the
// two images of an update. It is never 0, so it exceeds n if the first record or update does.
func wholeUpdates(ops []Op, n int) int {
	n = min(max(n, 1), len(ops))
	switch {
	case ops[n-1] != UpdateBefore:
		return n
	case n == 1:
		return 2
	}
	return n - 1
}
