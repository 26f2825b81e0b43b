package chunkenc

import (
	"math"
	"math/bits"
	"slices"

	"github.com/parquet-go/parquet-go/format"

	"github.com/cowseg/cowseg/internal/bufpool"
	"github.com/cowseg/cowseg/segment/internal/compress"
	"github.com/cowseg/cowseg/segment/internal/container"
	"github.com/cowseg/cowseg/segment/internal/dictionary"
	"github.com/cowseg/cowseg/segment/internal/encoding"
	"github.com/cowseg/cowseg/segment/internal/kernel"
	"github.com/cowseg/cowseg/segment/internal/page"
	"github.com/cowseg/cowseg/segment/internal/shred"
)

const (
	// dictionaryOverhead is about the bytes that describe a dictionary page.
	dictionaryOverhead = 40
	// dictionaryGain is the share of the other encoding's size that a dictionary
	// must stay under, to make up for being slower.
	dictionaryGain = 0.94
	// minJudgedValues and minJudgedEntries are the fewest values, and the fewest new entries, from
	// which one page is taken to show a trend.
	minJudgedValues  = 64
	minJudgedEntries = 16
	// minDensity is the share of a range of integers that must be in use for all to get an entry.
	minDensity = 0.8
	// minPartialBytes is the size up to which a dictionary is always read whole.
	minPartialBytes = 4 * page.DictionaryBlock
)

// Every chunk starts with a dictionary. Once that stops paying it is closed, and
// the remaining pages do without; if it never paid, the chunk has none.
type dictionaryState struct {
	active bool
	size   int // the entries that the pages so far use
	seen   int // the values in those pages
	judged int // seen, at the last judgement
	// spanned says that it began with every integer in the range of the first page.
	spanned bool
}

// encodeIDs encodes e.ids into e.values, for a dictionary of so many entries, and returns their width.
func (e *encoder) encodeIDs(entries int) uint {
	width := uint(max(1, bits.Len(uint(entries-1))))
	e.values = encoding.AppendHybrid(append(e.values[:0], byte(width)), e.ids, width)
	return width
}

// expectedValues forecasts the values of the chunk, from those seen up to the end of p.
func (e *encoder) expectedValues(p *shred.Page, seen int) int {
	return max(seen, int(float64(seen)*float64(e.rows)/float64(e.row+p.Rows)))
}

// spanIfDense follows a first page that has kept its dictionary. If the chunk is likely to use nearly
// every integer between the page's bounds, it makes all of them the dictionary, and encodes the page
// again. An id is then a subtraction away. Like any other, the dictionary can still grow.
func spanIfDense[T kernel.Word](e *encoder, p *shred.Page, dict *dictionary.Words[T]) {
	// A Bloom filter then also passes the few entries that no row has. That is no reason to do otherwise
	// for it: a rewrite copies pages, so they must not depend on the indexes.
	if e.leaf.Float() || e.row+p.Rows == e.rows {
		return
	}
	values := kernel.Cast[T](p.Words)
	low, high := kernel.MinMax(values, false)
	steps := uint64(int64(high) - int64(low))
	distinct := dictionary.Forecast(e.dict.size, p.Values, e.expectedValues(p, p.Values))
	sameWidth := bits.Len64(steps) <= bits.Len(uint(distinct)-1)
	if steps >= dictionary.MaxLen || distinct < minDensity*float64(steps) || !sameWidth {
		return
	}
	dict.Span(low, high)
	dict.Encode(e.ids, values)
	e.dict.spanned = true
	e.dict.size = len(dict.Values())
	e.encodeIDs(e.dict.size)
}

// keepDictionary encodes e.ids into e.values, and reports whether the page should use them.
// With this page the dictionary has the given number of entries, and size bytes when stored.
// directSize returns what the page would take without a dictionary.
func (e *encoder) keepDictionary(p *shred.Page, entries, size int, directSize func() int) bool {
	d := &e.dict
	width := e.encodeIDs(entries)
	seen := d.seen + p.Values
	added := entries - d.size

	// Give up at once if the values used to repeat, and have stopped.
	usedToRepeat := 2*d.size < d.seen
	nearlyAllNew := p.Values >= minJudgedValues && 16*added >= 15*p.Values
	if usedToRepeat && nearlyAllNew {
		return false
	}

	// While the dictionary grows, judge it again each time that the values have doubled.
	if added > 0 && seen >= 2*d.judged {
		// Forecast the chunk's values, how many will be distinct, and the pages from this one on.
		total := e.expectedValues(p, seen)
		distinct := float64(entries)
		if !d.spanned {
			distinct = dictionary.Forecast(entries, seen, total)
		}
		pages := float64(total-d.seen) / float64(p.Values)
		if added >= minJudgedEntries && slices.IsSorted(e.ids) {
			// No value came back after its run, so new ones will keep coming at this rate.
			distinct = max(distinct, float64(entries)*float64(total)/float64(seen))
		}

		// The entries that earlier pages use are paid for. What is left to pay is the new entries, and
		// the ids, which get wider as the dictionary grows.
		entrySize := float64(size) / float64(entries)
		widening := max(1, math.Ceil(math.Log2(distinct))/float64(width))
		cost := (distinct-float64(d.size))*entrySize + pages*float64(len(e.values))*widening
		if d.size == 0 {
			cost += dictionaryOverhead
		}
		overflows := distinct > dictionary.MaxLen || distinct*entrySize > dictionary.MaxBytes
		if overflows || cost > dictionaryGain*pages*float64(directSize()) {
			return false
		}
		d.judged = seen
	}
	d.size = entries
	d.seen = seen
	return true
}

// dictionaryWords returns the entries in use of a dictionary of words.
func (e *encoder) dictionaryWords() []byte {
	if e.leaf.Width == 4 {
		return kernel.Cast[byte](e.words32.Values()[:e.dict.size])
	}
	return kernel.Cast[byte](e.words64.Values()[:e.dict.size])
}

func (e *encoder) addDictionaryPage() {
	var body []byte
	switch e.leaf.Physical {
	case format.ByteArray:
		e.values = encoding.AppendPlainStrings(e.values[:0], e.strings.Values().Slice(0, e.dict.size))
		body = e.values
	case format.FixedLenByteArray:
		body = e.strings.Values().Slice(0, e.dict.size).Bytes()
	default:
		body = e.dictionaryWords()
	}
	entry := &e.table.Dictionary
	entry.Values = int32(e.dict.size)
	entry.FullSize = int32(len(body))

	// A large dictionary of words is left uncompressed, so that it can be read in part, unless it
	// is most of the chunk.
	partial := e.leaf.Words() && len(body) > minPartialBytes && (len(body) < len(e.out.Data) || e.Codec == format.Uncompressed)
	if partial {
		for block := range slices.Chunk(body, page.DictionaryBlock) {
			e.table.BlockCRCs = append(e.table.BlockCRCs, container.Checksum(block))
		}
	}
	// A dictionary page has no flag by which to opt out of the chunk's codec, as a data page has.
	// So one that is to stay uncompressed is written in the codec's stored form.
	entry.Compressed = e.Codec != format.Uncompressed
	if entry.Compressed {
		try := !partial && len(body) >= minCompressBytes
		if try {
			e.compressed = compress.Append(e.compressed[:0], body, e.Codec)
		}
		if !try || !e.compressionPays(len(body), len(e.compressed)) {
			e.compressed = compress.AppendStored(e.compressed[:0], body, e.Codec)
		}
		body = e.compressed
	}
	entry.Size = int32(len(body))
	entry.CRC = container.Checksum(body)
	header := e.addHeader(page.AppendDictionaryHeader(e.headerBytes, entry))
	e.out.Dictionary = append(append(bufpool.Get[byte](len(header) + len(body))[:0], header...), body...)
	e.out.UncompressedSize += int64(len(header)) + int64(entry.FullSize)
	e.noteEncoding(format.Plain)
}
