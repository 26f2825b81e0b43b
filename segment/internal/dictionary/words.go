package dictionary

import (
	"slices"

	"github.com/cowseg/cowseg/segment/internal/kernel"
)

// Words is a dictionary of fixed-width values, which it compares by their bits.
type Words[T kernel.Word] struct {
	table
	values []T // indexed by id+1
	// The first spanned values are consecutive integers, whose ids take no search. It is 0 once too many
	// values have fallen outside them.
	spanned uint32
}

// Reset empties d for a chunk of about n values. It must precede any other call.
func (d *Words[T]) Reset(n int) {
	d.reset(n)
	d.values = append(d.values[:0], 0)
	d.spanned = 0
}

// Span empties d, and adds every integer from low to high, which are at most MaxLen.
func (d *Words[T]) Span(low, high T) {
	d.spanned = uint32(high-low) + 1
	d.values = d.values[:1]
	for i := range d.spanned {
		d.values = append(d.values, low+T(i))
	}
	d.reset(int(d.spanned))
	d.grow(int(d.spanned))
	d.placeAll()
}

// Values returns the distinct values by id.
func (d *Words[T]) Values() []T { return d.values[1:] }

// Encode sets ids[i] to the id of src[i], adding new values. It reports false
// if they do not fit, and d is then good only for Values.
func (d *Words[T]) Encode(ids []uint32, src []T) bool {
	for done := 0; done < len(src); done += stripLen {
		strip := src[done:min(done+stripLen, len(src))]
		if !d.resolve(ids[done:], strip, d.guess(ids[done:], strip)) {
			return false
		}
	}
	return true
}

// guess sets the ids of the values that are in the first slot of their search, and returns the
// positions of the others.
func (d *Words[T]) guess(ids []uint32, src []T) []uint32 {
	if len(d.values) == 1 {
		return allPositions[:len(src)]
	}
	if d.spanned > 0 {
		done, missed := d.subtractVector(ids, src)
		missed = d.subtractScalar(ids, src, done, missed)
		if missed <= stripLen/8 {
			return d.missed[:missed]
		}
		d.spanned = 0
	}
	// A free slot must match no value that gets there. The first value never does, as it is in its own.
	d.values[0] = d.values[1]
	done, missed := d.guessVector(ids, src)
	return d.missed[:d.guessScalar(ids, src, done, missed)]
}

// subtractScalar is guessScalar for the values in the span.
func (d *Words[T]) subtractScalar(ids []uint32, src []T, i, missed int) int {
	low := d.values[1]
	spanned := uint64(d.spanned)
	ids = ids[:len(src)]
	for ; uint(i) < uint(len(src)); i++ {
		id := uint64(src[i] - low)
		ids[i] = uint32(id)
		if id >= spanned {
			d.missed[missed&(stripLen-1)] = uint32(i)
			missed++
		}
	}
	return missed
}

// guessScalar goes on from position i, with so many missed before it, and returns their new count.
func (d *Words[T]) guessScalar(ids []uint32, src []T, i, missed int) int {
	slots := d.slots
	values := d.values
	shift := d.shift & 63
	ids = ids[:len(src)]
	for ; uint(i) < uint(len(src)); i++ {
		v := src[i]
		entry := slots[uint64(v)*golden>>shift]
		ids[i] = uint32(entry) - 1
		if values[entry] != v {
			d.missed[missed&(stripLen-1)] = uint32(i)
			missed++
		}
	}
	return missed
}

// resolve sets the ids at some positions. It reports false if there is no room for a new value.
func (d *Words[T]) resolve(ids []uint32, src []T, positions []uint32) bool {
	for len(positions) > 0 {
		// Each step has room even if all its values are new.
		entries := len(d.values) - 1
		step := min(len(positions), resolveStep, max(MaxLen-entries, 1))
		if d.grow(entries + step) {
			d.placeAll()
		}
		d.resolveSome(ids, src, positions[:step])
		if len(d.values)-1 > MaxLen {
			d.values = d.values[:MaxLen+1]
			return false
		}
		positions = positions[step:]
	}
	return true
}

func (d *Words[T]) placeAll() {
	for id, v := range d.Values() {
		d.place(uint64(v)*golden, id)
	}
}

// resolveSome is one step of resolve. Whether a value is new cannot be predicted here, so it does not
// branch on that: each value is stored as if it were new, and counted only if it was.
func (d *Words[T]) resolveSome(ids []uint32, src []T, positions []uint32) {
	next := len(d.values)
	values := slices.Grow(d.values, len(positions))[:next+len(positions)]
	slots := d.slots
	shift := d.shift & 63
	for _, i := range positions {
		v := src[i]
		values[0] = v // so that a free slot ends the search as a match does
		slot := uint64(v) * golden >> shift
		for values[slots[slot]] != v {
			slot = (slot + 1) & uint64(len(slots)-1)
		}
		entry := int(slots[slot])
		isNew := oneIf(entry == 0)
		entry |= next & -isNew
		values[next] = v
		slots[slot] = uint16(entry)
		ids[i] = uint32(entry - 1)
		next += isNew
	}
	d.values = values[:next]
}
