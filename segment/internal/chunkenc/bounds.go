package chunkenc

import (
	"slices"
	"unicode/utf8"

	"github.com/parquet-go/parquet-go/format"

	"github.com/cowseg/cowseg/column"
	"github.com/cowseg/cowseg/internal/wire"
	"github.com/cowseg/cowseg/segment/internal/encoding"
	"github.com/cowseg/cowseg/segment/internal/kernel"
	"github.com/cowseg/cowseg/segment/internal/leaf"
	"github.com/cowseg/cowseg/segment/internal/shred"
)

// maxBound is the length to which the bounds of byte arrays are cut.
const maxBound = 64

// bounds gathers the least and greatest value of each page.
type bounds struct {
	index  format.ColumnIndex
	values encoding.Strings // two for each page
	absent bool             // some page has no bounds: it holds a NaN, or no short value is above its greatest
	low    []byte
	high   []byte
	ranks  ranks
}

func (b *bounds) reset() {
	b.index.Reset()
	b.values.Reset()
	b.absent = false
	b.ranks.reset()
}

func (b *bounds) add(p *shred.Page, low, high []byte) {
	b.index.NullPages = append(b.index.NullPages, p.Values == 0)
	b.index.NullCounts = append(b.index.NullCounts, int64(p.Entries-p.Values))
	b.values.Append(low)
	b.values.Append(high)
}

func (b *bounds) addNullPage(p *shred.Page) { b.add(p, nil, nil) }

// boundWords records a page's bounds. They also show whether a value is out of
// range or is a NaN, which is then made canonical.
func boundWords[T kernel.Word](e *encoder, p *shred.Page) error {
	b := &e.bounds
	l := e.leaf
	low, high := kernel.MinMax(kernel.Cast[T](p.Words), l.Float())
	if l.Float() {
		infinity := int64(leaf.Infinity64)
		if l.Width == 4 {
			infinity = leaf.Infinity32
		}
		// The bounds are in the form of kernel.Ordered, where NaNs lie beyond both infinities.
		if int64(high) > infinity || int64(low) < ^infinity {
			b.absent = true
			e.cutter.ReplaceNaNs()
			return nil
		}
		// In that form 0.0 is 0 and -0.0 is -1. Parquet wants bounds that cover both zeros.
		if low == 0 {
			low = -1
		}
		if high == -1 {
			high = 0
		}
		low, high = kernel.Ordered(low), kernel.Ordered(high)
	} else if int64(low) < l.Least || int64(high) > l.Most {
		return errBadValue
	}
	b.low = l.AppendWord(b.low[:0], int64(low))
	b.high = l.AppendWord(b.high[:0], int64(high))
	b.add(p, b.low, b.high)
	return nil
}

func (e *encoder) boundStrings(p *shred.Page) error {
	if e.leaf.Physical == format.FixedLenByteArray {
		return e.boundWide(p)
	}
	x := extremesOf(p.Strings)
	e.addCutBounds(p, x.low, x.high)
	return nil
}

// boundIDs is boundStrings for a page whose ids into entries are e.ids.
func (e *encoder) boundIDs(p *shred.Page, entries encoding.Strings) error {
	const maxEntriesPerValue = 8 // past this, a pass over the dictionary costs more than it saves
	if e.leaf.Physical == format.FixedLenByteArray || entries.Len() > maxEntriesPerValue*p.Values {
		return e.boundStrings(p)
	}
	low, high := e.bounds.ranks.extremesOf(e.ids, entries)
	e.addCutBounds(p, low, high)
	return nil
}

// boundWide records the bounds of a page of uint64s or long decimals, and checks their range.
func (e *encoder) boundWide(p *shred.Page) error {
	l := e.leaf
	low := p.Strings.At(0)
	high := p.Strings.At(0)
	for i := range p.Values {
		if v := p.Strings.At(i); l.Compare(v, low) < 0 {
			low = v
		} else if l.Compare(v, high) > 0 {
			high = v
		}
	}
	if l.Type.CheckValue(l.Value(low)) != nil || l.Type.CheckValue(l.Value(high)) != nil {
		return errBadValue
	}
	e.bounds.add(p, low, high)
	return nil
}

// addCutBounds records bounds of byte arrays, cut to maxBound. A prefix is still a lower
// bound, but an upper bound that was cut has to be raised.
func (e *encoder) addCutBounds(p *shred.Page, low, high []byte) {
	b := &e.bounds
	text := e.leaf.Type.Kind() == column.String
	if len(high) > maxBound {
		b.high = successor(append(b.high[:0], cut(high, text)...), text)
		if len(b.high) == 0 {
			b.absent = true
		}
		high = b.high
	}
	b.add(p, cut(low, text), high)
}

// cut returns a prefix of v of at most maxBound bytes, and of whole characters.
func cut(v []byte, text bool) []byte {
	n := min(len(v), maxBound)
	for text && n < len(v) && !utf8.RuneStart(v[n]) {
		n--
	}
	return v[:n]
}

// successor turns prefix into a value above all that start with it, or into
// nothing if there is no such value.
func successor(prefix []byte, text bool) []byte {
	for len(prefix) > 0 {
		if text {
			r, size := utf8.DecodeLastRune(prefix)
			prefix = prefix[:len(prefix)-size]
			if utf8.ValidRune(r + 1) {
				return utf8.AppendRune(prefix, r+1)
			}
			continue
		}
		last := len(prefix) - 1
		if prefix[last] < 0xFF {
			prefix[last]++
			return prefix
		}
		prefix = prefix[:last]
	}
	return prefix
}

// finishBounds sets the chunk's bounds and its column index.
func (e *encoder) finishBounds() {
	b := &e.bounds
	out := e.out
	if b.absent {
		return
	}
	// The pages count as ascending until one has a bound below that of the page before it.
	var lastLow, lastHigh []byte
	b.index.BoundaryOrder = format.Ascending
	for i, null := range b.index.NullPages {
		low, high := b.values.At(2*i), b.values.At(2*i+1)
		b.index.MinValues = append(b.index.MinValues, low)
		b.index.MaxValues = append(b.index.MaxValues, high)
		if null {
			continue
		}
		if !out.Bounded {
			out.Min = low
			out.Max = high
			out.Bounded = true
			lastLow = low
			lastHigh = high
		}
		if e.leaf.Compare(low, lastLow) < 0 || e.leaf.Compare(high, lastHigh) < 0 {
			b.index.BoundaryOrder = format.Unordered
		}
		lastLow = low
		lastHigh = high
		if e.leaf.Compare(low, out.Min) < 0 {
			out.Min = low
		}
		if e.leaf.Compare(high, out.Max) > 0 {
			out.Max = high
		}
	}
	out.Min = slices.Clone(out.Min) // they point into scratch space
	out.Max = slices.Clone(out.Max)
	e.values = appendColumnIndex(e.values[:0], &b.index)
	out.ColumnIndex = slices.Clone(e.values)
}

func appendColumnIndex(dst []byte, index *format.ColumnIndex) []byte {
	f := wire.NewFields(dst)
	f.List(1, wire.Bool, len(index.NullPages))
	for _, null := range index.NullPages {
		f.BoolElement(null)
	}
	f.List(2, wire.Binary, len(index.MinValues))
	for _, low := range index.MinValues {
		f.BytesElement(low)
	}
	f.List(3, wire.Binary, len(index.MaxValues))
	for _, high := range index.MaxValues {
		f.BytesElement(high)
	}
	f.Int(4, wire.Int32, int64(index.BoundaryOrder))
	f.List(5, wire.Int64, len(index.NullCounts))
	for _, nulls := range index.NullCounts {
		f.IntElement(nulls)
	}
	return f.End()
}
