package column

import (
	"runtime"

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
	warm(sources, picks, window.raw)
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

// gatherBits fills dst with the picked bits. A source that has no bitmap counts as all ones.
func gatherBits(dst []byte, sources []window, picks []Pick, bitsOf func(window) span) {
	starts := make([]int, len(sources))
	size := 0
	for i, w := range sources {
		starts[i] = size
		size += bitmap.Bytes(w.n) + 1
	}
	// With few picks, joining the bitmaps as below would cost more than it saves.
	const maxBytesPerPick = 64
	if size > maxBytesPerPick*len(picks) {
		for i, p := range picks {
			w := sources[p.Source]
			s := bitsOf(w)
			bitmap.Set(dst, i, s.buf == nil || bitmap.Get(s.data, s.bit+w.at+int(p.Row)))
		}
		return
	}

	// Lay the bitmaps end to end, so that a pick costs two loads and no branch. From here on
	// starts counts bits, not bytes.
	joined := bufpool.Get[byte](size + 7) // so that the last word is whole
	defer bufpool.Put(joined)
	for i, w := range sources {
		bits, at := w.bits(bitsOf(w))
		copy(joined[starts[i]:], bits)
		if bitsOf(w).buf == nil {
			bitmap.Fill(joined[starts[i]:], 0, 8*bitmap.Bytes(w.n), true)
		}
		starts[i] = 8*starts[i] + at
	}
	pickBits(dst, cast[uint64](joined), starts, picks)
}

// pickBits sets bit i of dst to the bit of words that lies picks[i].Row after the start of its source.
func pickBits(dst []byte, words []uint64, starts []int, picks []Pick) {
	bit := func(p Pick) byte {
		at := uint(starts[p.Source]) + uint(p.Row)
		if words[at/64]&(1<<(at%64)) != 0 { // which compiles to no branch
			return 1
		}
		return 0
	}
	for ; len(picks) >= 8; picks, dst = picks[8:], dst[1:] {
		dst[0] = bit(picks[0]) + 2*bit(picks[1]) + 4*(bit(picks[2])+2*bit(picks[3])) +
			16*(bit(picks[4])+2*bit(picks[5])+4*(bit(picks[6])+2*bit(picks[7])))
	}
	for i, p := range picks {
		bitmap.Set(dst, i, bit(p) != 0)
	}
}

// warm reads a byte of each cache line of the sources, in order, if the picks will touch
// most of them. The processor prefetches that; it cannot foresee the picks, and would wait
// for memory at each.
func warm(sources []window, picks []Pick, bytesOf func(window) []byte) {
	const (
		line  = 64
		cache = 16 << 20 // more than this would be evicted before the picks came to it
	)
	var rows, size int
	for _, w := range sources {
		rows += w.n
		size += len(bytesOf(w))
	}
	if len(picks) < rows/8 || size > cache || seemAscending(picks) {
		return
	}
	var sum byte
	for _, w := range sources {
		b := bytesOf(w)
		for i := 0; i < len(b); i += line {
			sum += b[i]
		}
	}
	runtime.KeepAlive(sum) // or the compiler would drop the reads
}

// seemAscending samples picks to see whether they follow the memory of the sources, and so need no warming.
func seemAscending(picks []Pick) bool {
	const samples = 16
	for i := 1; i < len(picks); i += 1 + len(picks)/samples {
		if a, b := picks[i-1], picks[i]; b.Source < a.Source || b.Source == a.Source && b.Row < a.Row {
			return false
		}
	}
	return true
}

// gatherEnds writes the offsets of the picked rows to n, and where each row
// starts in its source to starts.
func (n *node) gatherEnds(starts []int32, sources []window, picks []Pick) (total int, err error) {
	bounds := mapWindows(sources, window.bounds)
	warm(sources, picks, func(w window) []byte { return w.offsets.data[offsetBytes*w.at:][:offsetBytes*w.n] })
	ends := n.addEnds(len(picks))[:len(picks)]
	for i, p := range picks {
		pair := bounds[p.Source][p.Row:][:2]
		total += int(pair[1] - pair[0])
		starts[i] = pair[0]
		ends[i] = int32(total)
	}
	return total, checkOffset(total)
}

func (n *node) gatherBytes(sources []window, picks []Pick) error {
	// Most strings are short, and one move of a fixed size beats a call to memmove. The next
	// string overwrites the excess, and dst has spare room for that of the last.
	const short = 32
	starts := bufpool.Get[int32](len(picks))
	defer bufpool.Put(starts)
	total, err := n.gatherEnds(starts, sources, picks)
	if err != nil {
		return err
	}
	warm(sources, picks, window.raw)
	data := mapWindows(sources, func(w window) []byte { return w.values.data })
	dst := n.values.extend(total + short)
	ends := n.ends()[1:]
	at := int32(0)
	for i, p := range picks {
		src := data[p.Source][starts[i]:]
		end := ends[i]
		if end-at <= short && len(src) >= short {
			to := (*[short]byte)(dst[at:])
			from := (*[short]byte)(src)
			*(*[16]byte)(to[:]) = [16]byte(from[:])
			*(*[16]byte)(to[16:]) = [16]byte(from[16:])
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
