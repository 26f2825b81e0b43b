package keycodec

import (
	"encoding/binary"
	"slices"

	"github.com/cowseg/cowseg/column"
	"github.com/cowseg/cowseg/internal/bitmap"
	"github.com/cowseg/cowseg/internal/bufpool"
)

// Keys is a list of encoded keys in pooled memory, all of the same types. The zero value is empty.
type Keys struct {
	data  []byte
	count int
	width int   // of every key, if their types fix it; else 0
	ends  []int // of each key in data, if they have no width
}

// Len returns the number of keys.
func (k *Keys) Len() int { return k.count }

// AreNumbers reports whether all keys have one width, of eight bytes or fewer. Then each can be
// read as a number, and the numbers compare as the keys do.
func (k *Keys) AreNumbers() bool { return k.width > 0 && k.width <= 8 }

// Number returns key i of keys that are numbers.
func (k *Keys) Number(i int) (n uint64) {
	if k.width == 8 {
		return binary.BigEndian.Uint64(k.data[i*8:])
	}
	for _, b := range k.data[i*k.width:][:k.width] {
		n = n<<8 | uint64(b)
	}
	return n
}

// SetNumber overwrites key i of keys that are numbers. Different keys may be set at once.
func (k *Keys) SetNumber(i int, n uint64) {
	if k.width == 8 {
		binary.BigEndian.PutUint64(k.data[i*8:], n)
		return
	}
	for at := (i+1)*k.width - 1; at >= i*k.width; at-- {
		k.data[at] = byte(n)
		n >>= 8
	}
}

// At returns key i, valid until the next Append or Free.
func (k *Keys) At(i int) []byte {
	start, end := k.bounds(i)
	return k.data[start:end:end]
}

func (k *Keys) bounds(i int) (start, end int) {
	if k.width > 0 {
		return i * k.width, (i + 1) * k.width
	}
	if i > 0 {
		start = k.ends[i-1]
	}
	return start, k.ends[i]
}

// Slices appends every key to dst, valid as those of At are.
func (k *Keys) Slices(dst [][]byte) [][]byte {
	dst = slices.Grow(dst, k.Len())
	for i := range k.Len() {
		dst = append(dst, k.At(i))
	}
	return dst
}

// An EachPart cuts so many keys into parts, and calls job with the bounds of
// each. It may make several calls at once, and returns when all have.
type EachPart func(keys int, job func(from, to int))

// Reorder makes key i what key order[i] was. order names every key once.
func (k *Keys) Reorder(order []uint32, each EachPart) {
	switch {
	case k.Len() == 0:
	case k.width > 0:
		k.reorderFixed(order, each)
	default:
		k.reorderVarying(order, each)
	}
}

func (k *Keys) reorderFixed(order []uint32, each EachPart) {
	old := k.data
	k.data = bufpool.Get[byte](len(old))
	defer bufpool.Put(old)
	each(len(order), func(from, to int) {
		for i := from; i < to; i++ {
			copy(k.data[i*k.width:][:k.width], old[int(order[i])*k.width:])
		}
	})
}

func (k *Keys) reorderVarying(order []uint32, each EachPart) {
	// Finding the keys and copying them are loops of their own, so that the processor can overlap their
	// cache misses. In between, ends turns from their lengths into their sum.
	starts := bufpool.Get[int](len(order))
	ends := bufpool.Get[int](len(order))
	defer bufpool.Put(starts)
	each(len(order), func(from, to int) {
		for i := from; i < to; i++ {
			start, end := k.bounds(int(order[i]))
			starts[i] = start
			ends[i] = end - start
		}
	})
	total := 0
	for i, length := range ends {
		total += length
		ends[i] = total
	}
	old := *k
	defer old.Free()
	k.data = bufpool.Get[byte](total)
	k.ends = ends
	each(len(order), func(from, to int) {
		for i := from; i < to; i++ {
			copy(k.At(i), old.data[starts[i]:])
		}
	})
}

// Size returns the bytes of memory in use.
func (k *Keys) Size() int64 { return int64(len(k.data) + 8*len(k.ends)) }

// Free gives the memory back and leaves k empty.
func (k *Keys) Free() {
	bufpool.Put(k.data)
	bufpool.Put(k.ends)
	*k = Keys{}
}

// Append adds the key of every row of cols. The key of a NULL is unspecified.
func (k *Keys) Append(cols []column.View) {
	rows := cols[0].Len()
	parts := make([]part, len(cols))
	for i, c := range cols {
		parts[i] = newPart(c, i == len(cols)-1)
	}
	k.count += rows
	k.width = widthOf(parts)
	k.data = bufpool.Grow(k.data, Size(cols))
	if k.width > 0 {
		k.appendFixed(parts, rows)
		return
	}

	k.ends = bufpool.Grow(k.ends, rows)
	if len(cols) == 1 {
		k.appendStrings(cols[0])
		return
	}
	pooled := k.data
	for row := range rows {
		for i := range parts {
			k.data = parts[i].append(k.data, row)
		}
		k.ends = append(k.ends, len(k.data))
	}
	if cap(k.data) != cap(pooled) { // escapes made the keys outgrow the reserved buffer
		bufpool.Put(pooled)
	}
}

// appendStrings writes keys that are one string each, and so themselves. There is room for them.
func (k *Keys) appendStrings(c column.View) {
	offsets := c.UnsafeOffsets()
	shift := len(k.data) - int(offsets[0])
	for _, end := range offsets[1:] {
		k.ends = append(k.ends, int(end)+shift)
	}
	k.data = append(k.data, c.UnsafeBytes()[offsets[0]:offsets[c.Len()]]...)
}

// widthOf returns the size of a key of these parts, or 0 if that varies.
func widthOf(parts []part) (width int) {
	for i := range parts {
		if parts[i].width == 0 {
			return 0
		}
		width += parts[i].width
	}
	return width
}

// appendFixed writes keys of one width, for which there is room, a column at a time.
func (k *Keys) appendFixed(parts []part, rows int) {
	at := len(k.data)
	k.data = k.data[:at+rows*k.width]
	for i := range parts {
		if rows > 0 {
			parts[i].scatter(k.data[at:], k.width, rows)
		}
		at += parts[i].width
	}
}

// scatter writes the values of a part that has a width into dst, one every stride bytes.
func (p *part) scatter(dst []byte, stride, rows int) {
	switch {
	case p.form == number && p.width == 8:
		sign := uint64(p.flip) << 56
		for row := range rows {
			binary.BigEndian.PutUint64(dst[row*stride:], binary.LittleEndian.Uint64(p.data[row*8:])^sign)
		}
	case p.form == number && p.width == 4:
		sign := uint32(p.flip) << 24
		for row := range rows {
			binary.BigEndian.PutUint32(dst[row*stride:], binary.LittleEndian.Uint32(p.data[row*4:])^sign)
		}
	default:
		for row := range rows {
			p.append(dst[row*stride:][:0], row)
		}
	}
}

// AppendSequences adds every row of a sequence column: no bytes for NULL, which
// is lowest, else 01 and the value as a key of one column.
func (k *Keys) AppendSequences(c column.View) {
	k.count += c.Len()
	k.data = bufpool.Grow(k.data, Size([]column.View{c})+c.Len())
	k.ends = bufpool.Grow(k.ends, c.Len())
	p := newPart(c, true)
	valid, at := c.UnsafeValidity()
	for row := range c.Len() {
		if valid == nil || bitmap.Get(valid, at+row) {
			k.data = p.append(append(k.data, 1), row)
		}
		k.ends = append(k.ends, len(k.data))
	}
}
