// Package dictionary numbers the distinct values of a column chunk in order of
// first appearance, and judges early whether doing so will pay.
//
// A search that branches on what it finds loses most of its time to the values that are new or have
// collided, since the processor cannot foresee which those are. So a strip of values is first guessed,
// from the first slot of each, which the kernels do without a branch. Only those that are missed are
// then searched for.
package dictionary

import "math"

const (
	// MaxLen is the most values in a dictionary: a slot holds id+1 in 16 bits.
	MaxLen = math.MaxUint16
	// MaxBytes is the size past which a dictionary is not worth reading to
	// fetch one row.
	MaxBytes = 1 << 20

	// golden spreads neighbouring integers evenly over the top bits of a product.
	golden = 0x9E3779B97F4A7C15

	// stripLen values are guessed at a time. A new value is missed until its strip ends.
	stripLen = 256
	// resolveStep is the most values for which a table makes room ahead.
	resolveStep = 64
)

var allPositions = func() (positions [stripLen]uint32) {
	for i := range positions {
		positions[i] = uint32(i)
	}
	return positions
}()

// oneIf compiles to no branch.
func oneIf(condition bool) int {
	if condition {
		return 1
	}
	return 0
}

// table is an open-addressing index from a hash to an id. A mispredicted
// collision costs more than the space, so it stays at most a quarter full, and a
// sixteenth while it is small enough for the CPU's first-level cache.
type table struct {
	slots []uint16 // id+1, or 0 if free
	shift uint     // a hash's slot is hash>>shift

	missed [stripLen]uint32 // positions in the strip at hand

	vectorScratch //nolint:unused // only assembly uses it
}

// resize empties the table and gives it 1<<bits slots.
func (t *table) resize(bits uint) {
	t.slots = append(t.slots[:0], make([]uint16, 1<<bits)...)
	t.shift = 64 - bits
}

// reset empties the table for a chunk of n values.
func (t *table) reset(n int) {
	if n <= 64 { // even if all are distinct, 1<<10 slots stay a sixteenth full
		t.resize(10)
	} else {
		t.resize(12)
	}
}

// grow empties and enlarges the table if n values crowd it.
func (t *table) grow(n int) bool {
	if !crowds(n, len(t.slots)) {
		return false
	}
	// Growing fourfold saves work, until the table would take much of the second-level cache.
	const slowBits = 16
	bits := 64 - t.shift
	for crowds(n, 1<<bits) {
		if bits < slowBits {
			bits++
		}
		bits++
	}
	t.resize(bits)
	return true
}

func crowds(values, slots int) bool {
	const largeSlots = 1 << 14 // 32 KiB of them
	return 4*values > slots || 16*values > slots && slots < largeSlots
}

func (t *table) place(hash uint64, id int) {
	slot := hash >> t.shift
	for t.slots[slot] != 0 {
		slot = (slot + 1) & uint64(len(t.slots)-1)
	}
	t.slots[slot] = uint16(id + 1)
}

// Forecast estimates how many of total values are distinct, given how many of the first seen
// were. It assumes uniform draws from one population. That errs low on skewed data, so a
// dictionary that is too large even by this forecast is hopeless.
func Forecast(distinct, seen, total int) float64 {
	d := float64(distinct)
	n := float64(seen)
	if seen >= total || 8*distinct <= seen { // at eight draws of each value, hardly any is unseen
		return d
	}
	// n draws from a population of p give d = p(1 - e^(-n/p)) distinct values. Solve that for p by
	// bisection, to within 2%. Assume at least one repeat, because a sample with none would put no
	// bound on p.
	d = min(d, n-1)
	low := d
	high := n * n
	for high > 1.02*low && low > 0 {
		if p := math.Sqrt(low * high); -p*math.Expm1(-n/p) < d {
			low = p
		} else {
			high = p
		}
	}
	return max(float64(distinct), -low*math.Expm1(-float64(total)/max(low, 1)))
}
