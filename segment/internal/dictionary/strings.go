package dictionary

import (
	"bytes"
	"encoding/binary"

	"github.com/cespare/xxhash/v2"

	"github.com/cowseg/cowseg/segment/internal/encoding"
)

// Strings is a dictionary of byte strings.
type Strings struct {
	table
	keys   []key // indexed by id+1
	values encoding.Strings
}

// key stands for a string in two words. A string of up to maxShort bytes is
// all there, zero-padded, with its length in the last byte. A longer one has
// its hash in low and longTag in high.
type key struct{ low, high uint64 }

const (
	maxShort = 15
	longTag  = 0xFF << 56
	// freeTag is in the key of a free slot, which so matches no string.
	freeTag = 0xFE << 56

	silver = 0x2545F4914F6CDD1D // a second odd factor, beside golden
)

var shortMasks = func() (masks [maxShort + 1]key) {
	for n := range masks {
		masks[n] = key{1<<(8*n) - 1, 1<<(8*max(n-8, 0)) - 1}
	}
	return masks
}()

// shortKey returns the key of the first n bytes of p.
func shortKey(p *[maxShort + 1]byte, n uint) key {
	mask := &shortMasks[n&maxShort]
	return key{
		binary.LittleEndian.Uint64(p[:]) & mask.low,
		binary.LittleEndian.Uint64(p[8:])&mask.high | uint64(n)<<56,
	}
}

func keyOf(v []byte) key {
	if len(v) > maxShort {
		return key{xxhash.Sum64(v), longTag}
	}
	if cap(v) > maxShort {
		return shortKey((*[maxShort + 1]byte)(v[:maxShort+1]), uint(len(v)))
	}
	var padded [maxShort + 1]byte
	return shortKey(&padded, uint(copy(padded[:], v)))
}

func (k key) hash() uint64 {
	mixed := k.low*golden + k.high*silver
	return (mixed ^ mixed>>32) * golden
}

// Reset empties d for a chunk of about n values. It must precede any other call.
func (d *Strings) Reset(n int) {
	d.reset(n)
	d.keys = append(d.keys[:0], key{high: freeTag})
	d.values.Reset()
}

// Values returns the distinct values by id.
func (d *Strings) Values() encoding.Strings { return d.values }

// Encode sets ids[i] to the id of string i, adding new values. It reports false
// if they do not fit, and d is then good only for Values.
func (d *Strings) Encode(ids []uint32, src encoding.Strings) bool {
	for done := 0; done < src.Len(); done += stripLen {
		strip := src.Slice(done, min(done+stripLen, src.Len()))
		for _, i := range d.guess(ids[done:], strip) {
			id, ok := d.find(strip.At(int(i)))
			if !ok {
				return false
			}
			ids[done+int(i)] = id
		}
	}
	return true
}

// guess sets the ids of short strings that are in the first slot of their search, and returns the
// positions of the others. It may miss any that lies near the end of the data.
func (d *Strings) guess(ids []uint32, src encoding.Strings) []uint32 {
	done, missed := d.guessVector(ids, src)
	return d.missed[:d.guessScalar(ids, src, done, missed)]
}

// guessScalar goes on from position i, with so many missed before it, and returns their new count.
func (d *Strings) guessScalar(ids []uint32, src encoding.Strings, i, missed int) int {
	slots := d.slots
	keys := d.keys
	shift := d.shift & 63
	ends := src.Offsets[1:]
	ids = ids[:len(ends)]
	for start := uint(src.Offsets[i]); uint(i) < uint(len(ends)); i++ {
		end := uint(ends[i])
		known := false
		if n := end - start; n <= maxShort && start+maxShort < uint(len(src.Data)) {
			k := shortKey((*[maxShort + 1]byte)(src.Data[start:start+maxShort+1]), n)
			entry := slots[k.hash()>>shift]
			ids[i] = uint32(entry) - 1
			known = keys[entry] == k
		}
		if !known {
			d.missed[missed&(stripLen-1)] = uint32(i)
			missed++
		}
		start = end
	}
	return missed
}

// find returns the id of v, adding v if it is new. It reports false if there is no room.
func (d *Strings) find(v []byte) (uint32, bool) {
	k := keyOf(v)
	slot := k.hash() >> d.shift
	for ; d.slots[slot] != 0; slot = (slot + 1) & uint64(len(d.slots)-1) {
		entry := int(d.slots[slot])
		if d.keys[entry] == k && (k.high != longTag || bytes.Equal(d.values.At(entry-1), v)) {
			return uint32(entry - 1), true
		}
	}
	id := d.values.Len()
	if id == MaxLen || len(d.values.Data)+len(v) > MaxBytes {
		return 0, false
	}
	d.keys = append(d.keys, k)
	d.values.Append(v)
	d.slots[slot] = uint16(id + 1)
	if d.grow(id + 1) {
		for id, k := range d.keys[1:] {
			d.place(k.hash(), id)
		}
	}
	return uint32(id), true
}
