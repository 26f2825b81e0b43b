package column

import (
	"github.com/cowseg/cowseg/internal/bitmap"
	"github.com/cowseg/cowseg/internal/bufpool"
)

// gather fills the new, empty node n. Values go first, since indexing them is
// what catches a pick that is out of range.
func (n *node) gather(sources []window, picks []Pick) error {
	var err error
	switch kind := n.typ.kind; {
	case kind == Bool:
		for _, p := range picks {
			checkRow(int(p.Row), sources[p.Source].n)
		}
		gatherBits(n.values.ownBits(0, len(picks)), sources, picks, func(w window) span { return w.values })
	case kind.hasBytes():
		err = n.gatherBytes(sources, picks)
	case kind.hasEntries():
		err = n.gatherLists(sources, picks)
	case kind == Struct:
		for i := 0; i < len(n.kids) && err == nil; i++ {
			err = n.kids[i].gather(mapWindows(sources, func(w window) window { return w.child(i) }), picks)
		}
	default:
		n.gatherFixed(sources, picks)
	}
	if err != nil {
		return err
	}
	for _, w := range sources {
		if w.valid.buf != nil {
			gatherBits(n.valid.ownBits(0, len(picks)), sources, picks, func(w window) span { return w.valid })
			break
		}
	}
	n.rows = len(picks)
	return nil
}

func mapWindows[T any](sources []window, f func(window) T) []T {
	out := make([]T, len(sources))
	for i, w := range sources {
		out[i] = f(w)
	}
	return out
}

func (n *node) gatherFixed(sources []window, picks []Pick) {
	width := n.typ.Width()
	dst := n.values.extend(len(picks) * width)
	switch width {
	case 1:
		gatherValues[uint8](dst, sources, picks)
	case 2:
		gatherValues[uint16](dst, sources, picks)
	case 4:
		gatherValues[uint32](dst, sources, picks)
	case 8:
		gatherValues[uint64](dst, sources, picks)
	case 16:
		gatherValues[Int128](dst, sources, picks)
	default:
		for i, p := range picks {
			copy(dst[i*width:], sources[p.Source].row(int(p.Row)).raw())
		}
	}
}

func gatherValues[T Fixed](slots []byte, sources []window, picks []Pick) {
	values := mapWindows(sources, func(w window) []T { return cast[T](w.raw()) })
	dst := cast[T](slots)[:len(picks)]
	for i, p := range picks {
		dst[i] = values[p.Source][p.Row]
	}
}

// A bitSource reads a bitmap without a branch: a missing one is a single byte
// of ones, with a mask that sends every row to it.
type bitSource struct {
	bits     []byte
	at, mask uint32
}

var allSet = []byte{0xFF}

func gatherBits(dst []byte, sources []window, picks []Pick, bitsOf func(window) span) {
	from := mapWindows(sources, func(w window) bitSource {
		s := bitsOf(w)
		if s.buf == nil {
			return bitSource{bits: allSet}
		}
		bits, at := w.bits(s)
		return bitSource{bits, uint32(at), ^uint32(0)}
	})
	for i := range bitmap.Bytes(len(picks)) {
		var packed uint32
		for j, p := range picks[8*i : min(8*i+8, len(picks))] {
			s := &from[p.Source]
			bit := (s.at + p.Row) & s.mask
			packed |= (uint32(s.bits[bit>>3]) >> (bit & 7) & 1) << (j & 7)
		}
		dst[i] = byte(packed)
	}
}

// gatherEnds writes the offsets of the picked rows to n, and where each row
// starts in its source to starts.
func (n *node) gatherEnds(starts []int32, sources []window, picks []Pick) (total int, err error) {
	bounds := mapWindows(sources, window.bounds)
	ends := n.addEnds(len(picks))[:len(picks)]
	for i, p := range picks {
		pair := bounds[p.Source][p.Row:][:2]
		total += int(pair[1] - pair[0])
		starts[i], ends[i] = pair[0], int32(total)
	}
	return total, checkOffset(total)
}

func (n *node) gatherBytes(sources []window, picks []Pick) error {
	// Most strings are short, and one fixed move beats a call to memmove.
	const short = 32
	starts := bufpool.Get[int32](len(picks))
	defer bufpool.Put(starts)
	total, err := n.gatherEnds(starts, sources, picks)
	if err != nil {
		return err
	}
	data := mapWindows(sources, func(w window) []byte { return w.values.data })
	dst, ends, at := n.values.extend(total+short), n.ends()[1:], int32(0)
	for i, p := range picks {
		src, end := data[p.Source][starts[i]:], ends[i]
		if end-at <= short && len(src) >= short {
			to, from := (*[short]byte)(dst[at:]), (*[short]byte)(src)
			*(*[16]byte)(to[:]), *(*[16]byte)(to[16:]) = [16]byte(from[:]), [16]byte(from[16:])
		} else {
			copy(dst[at:end], src)
		}
		at = end
	}
	n.values.cut(0, total)
	return nil
}

func (n *node) gatherLists(sources []window, picks []Pick) error {
	starts := bufpool.Get[int32](len(picks))
	defer bufpool.Put(starts)
	total, err := n.gatherEnds(starts, sources, picks)
	if err != nil {
		return err
	}
	elements := bufpool.Get[Pick](total)[:0]
	defer bufpool.Put(elements)
	ends := n.ends()
	for i, p := range picks {
		for j := range ends[i+1] - ends[i] {
			elements = append(elements, Pick{p.Source, uint32(starts[i] + j)})
		}
	}
	return n.kids[0].gather(mapWindows(sources, func(w window) window { return w.kids[0].whole() }), elements)
}
