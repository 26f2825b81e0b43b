package chunkenc

import (
	"bytes"
	"encoding/binary"
	"math/bits"

	"github.com/parquet-go/parquet-go/format"

	"github.com/cowseg/cowseg/column"
	"github.com/cowseg/cowseg/internal/limits"
	"github.com/cowseg/cowseg/internal/utf8check"
	"github.com/cowseg/cowseg/segment/internal/compress"
	"github.com/cowseg/cowseg/segment/internal/dictionary"
	"github.com/cowseg/cowseg/segment/internal/encoding"
	"github.com/cowseg/cowseg/segment/internal/kernel"
	"github.com/cowseg/cowseg/segment/internal/shred"
)

// encodeValues checks the values of a page, records their bounds, and returns
// them encoded. The bytes last until the next page.
func (e *encoder) encodeValues(p *shred.Page) ([]byte, format.Encoding, error) {
	switch {
	case p.Values == 0:
		e.bounds.addNullPage(p)
		return nil, format.Plain, nil
	case !e.leaf.Words():
		return e.encodeStrings(p)
	case e.leaf.Width == 4:
		return encodeWords(e, p, &e.words32)
	}
	return encodeWords(e, p, &e.words64)
}

func encodeWords[T kernel.Word](e *encoder, p *shred.Page, dict *dictionary.Words[T]) ([]byte, format.Encoding, error) {
	if err := boundWords[T](e, p); err != nil {
		return nil, 0, err
	}
	values := kernel.Cast[T](p.Words)
	if e.leaf.Physical == format.Boolean {
		// Parquet puts the length of RLE booleans before them, in four bytes.
		e.values = encoding.AppendHybrid(append(e.values[:0], 0, 0, 0, 0), kernel.Cast[uint32](values), 1)
		binary.LittleEndian.PutUint32(e.values, uint32(len(e.values)-4))
		return e.values, format.RLE, nil
	}
	// direct encodes the page without a dictionary. Judging the dictionary may have done so already.
	hasDeltas := false
	direct := func() ([]byte, format.Encoding) {
		if !e.leaf.Float() {
			// Plain values can be read one at a time, so deltas must save a sixteenth to be chosen.
			if !hasDeltas {
				e.deltas = encoding.AppendDelta(e.deltas[:0], values)
				hasDeltas = true
			}
			if len(e.deltas) < len(p.Words)*15/16 {
				return e.deltas, format.DeltaBinaryPacked
			}
		}
		return p.Words, format.Plain
	}
	if e.dict.active {
		first := e.dict.seen == 0
		if first {
			dict.Reset(e.rows)
		}
		e.ids = kernel.Resize(e.ids, len(values))
		directSize := func() int {
			// If the ids, now in e.values, take under half of their packed size, they come in runs. The
			// deltas then have runs of zeros, which a codec removes, so compare with their compressed
			// size.
			b, how := direct()
			runs := 16*len(e.values) < len(values)*bits.Len(uint(len(dict.Values())))
			if runs && how == format.DeltaBinaryPacked && e.Codec != format.Uncompressed && len(b) >= minCompressBytes {
				e.compressed = compress.Append(e.compressed[:0], b, e.Codec)
				return min(len(b), len(e.compressed))
			}
			return len(b)
		}
		if dict.Encode(e.ids, values) && e.keepDictionary(p, len(dict.Values()), len(dict.Values())*e.leaf.Width, directSize) {
			if first {
				spanIfDense(e, p, dict)
			}
			return e.values, format.RLEDictionary, nil
		}
		e.dict.active = false
	}
	b, how := direct()
	return b, how, nil
}

func (e *encoder) encodeStrings(p *shred.Page) ([]byte, format.Encoding, error) {
	src := p.Strings
	if e.dict.active {
		if e.dict.seen == 0 {
			e.strings.Reset(e.rows)
		}
		e.ids = kernel.Resize(e.ids, p.Values)
		known := e.dict.size
		if e.strings.Encode(e.ids, src) {
			entries := e.strings.Values()
			// Lengths pack to about a byte each, and a codec is taken to save a third of the text.
			directSize := func() int {
				if e.Codec == format.Uncompressed {
					return len(src.Bytes()) + p.Values
				}
				return len(src.Bytes())*2/3 + p.Values
			}
			if e.keepDictionary(p, entries.Len(), len(entries.Data)+4*entries.Len(), directSize) {
				// Only the new entries need checking.
				if !e.validStrings(entries.Slice(known, entries.Len())) {
					return nil, 0, errBadValue
				}
				return e.values, format.RLEDictionary, e.boundIDs(p, entries)
			}
		}
		e.dict.active = false
	}
	if !e.validStrings(src) {
		return nil, 0, errBadValue
	}
	if err := e.boundStrings(p); err != nil {
		return nil, 0, err
	}
	switch {
	case e.leaf.Physical == format.FixedLenByteArray:
		return src.Bytes(), format.Plain, nil
	case e.prefixesPay(src):
		e.values = e.codec.AppendDeltaPrefix(e.values[:0], src)
		return e.values, format.DeltaByteArray, nil
	}
	e.values = e.codec.AppendDeltaLength(e.values[:0], src)
	return e.values, format.DeltaLengthByteArray, nil
}

// prefixesPay samples neighbours to see whether to store only what each string
// adds to the one before. Unless they are sorted, a codec finds as much.
func (e *encoder) prefixesPay(src encoding.Strings) bool {
	const samples = 16
	var pairs, shared, total int
	sorted := true
	for i := 1; i < src.Len(); i += 1 + src.Len()/samples {
		a, b := src.At(i-1), src.At(i)
		pairs++
		shared += encoding.CommonPrefix(a, b)
		total += len(b)
		sorted = sorted && bytes.Compare(a, b) <= 0
	}
	// The shared prefixes must average two bytes, and be a sixteenth of all the bytes.
	longEnough := pairs > 0 && shared >= 2*pairs && 16*shared >= total
	return longEnough && (sorted || e.Codec == format.Uncompressed)
}

// validStrings reports whether every value is short enough and, for text, UTF-8.
func (e *encoder) validStrings(src encoding.Strings) bool {
	if len(src.Bytes()) > limits.ValueBytes {
		for i := range src.Len() {
			if len(src.At(i)) > limits.ValueBytes {
				return false
			}
		}
	}
	return e.leaf.Type.Kind() != column.String || utf8check.All(src.Offsets, src.Data)
}
