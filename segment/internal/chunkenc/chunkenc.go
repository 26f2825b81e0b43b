// Package chunkenc encodes one leaf of a row group as a Parquet column chunk,
// with its statistics and indexes. It chooses encodings from the data.
//
// Package shred cuts the leaf into pages. The values of each are checked and bounded
// (bounds.go), encoded with the dictionary while that pays (dictionary.go) and otherwise
// directly (values.go), indexed (indexes.go), and compressed if that pays (compression.go).
package chunkenc

import (
	"errors"
	"math/bits"
	"slices"
	"sync"

	"github.com/parquet-go/parquet-go/format"

	"github.com/cowseg/cowseg/block"
	"github.com/cowseg/cowseg/column"
	"github.com/cowseg/cowseg/internal/bufpool"
	"github.com/cowseg/cowseg/segment/internal/compress"
	"github.com/cowseg/cowseg/segment/internal/container"
	"github.com/cowseg/cowseg/segment/internal/dictionary"
	"github.com/cowseg/cowseg/segment/internal/encoding"
	"github.com/cowseg/cowseg/segment/internal/leaf"
	"github.com/cowseg/cowseg/segment/internal/page"
	"github.com/cowseg/cowseg/segment/internal/shred"
	"github.com/cowseg/cowseg/segment/internal/sortedrun"
)

const (
	// PageRows is the usual number of rows in a page. Reading one row costs its
	// whole page, so only pages that stay within smallPage get twice as many.
	PageRows  = 2048
	smallPage = 7 << 10
	// PageBytes ends a page of byte arrays early. Reading one row decompresses its page, and past
	// this size compression gains little. The limit is half as much until a page has been
	// compressed, and after one that was not.
	PageBytes = 32 << 10
	// DictionaryPageBytes takes its place while the dictionary is open, since only ids are stored.
	// Readers size rows by these two, so neither may be lowered.
	DictionaryPageBytes = dictionary.MaxBytes / 4
	// maxScratch is the most scratch space worth keeping for the next chunk.
	maxScratch = 16 << 20
	// maxPageEntries keeps a page of the widest stored values, 16 bytes, within page.MaxSize. Only
	// one row with a huge list can reach it.
	maxPageEntries = page.MaxSize / 16
	// maxReserve is the most bytes to reserve for the pages that are yet to come.
	maxReserve = 32 << 20
)

// errBadValue reports that some value of a page is bad. The fast checks do not tell which, so
// locate then looks for its row.
var errBadValue = errors.New("a value that its type cannot hold")

// Options says how to encode a chunk.
type Options struct {
	Codec           compress.Codec
	PageRows        int  // 0 lets the size of the values decide
	Bloom, Postings bool // for flat columns
}

// Chunk is an encoded column chunk. Nothing in it depends on its place in a file.
type Chunk struct {
	container.Summary
	Dictionary, Data []byte // the pages with their headers, from bufpool
	PageTable        []byte
	Locations        []format.PageLocation // with offsets into Data
	ColumnIndex      []byte
	Bloom            []byte
	Postings         sortedrun.Run

	RawBytes int64 // the size of the values in memory
	Copied   int64 // to normalise them
}

// Release recycles the pages.
func (c *Chunk) Release() {
	bufpool.Put(c.Dictionary)
	bufpool.Put(c.Data)
	c.Dictionary = nil
	c.Data = nil
}

// encoder is the state of one chunk, and scratch space that outlives it.
type encoder struct {
	chunkState
	cutter  shred.Cutter
	bounds  bounds
	indexes indexes
	table   page.Table

	words32 dictionary.Words[int32]
	words64 dictionary.Words[int64]
	strings dictionary.Strings
	codec   encoding.StringCodec

	ids                                             []uint32
	levels, values, deltas, compressed, headerBytes []byte
}

type chunkState struct {
	Options
	leaf        *leaf.Leaf
	out         *Chunk
	rows, row   int // in all, and so far
	dict        dictionaryState
	compression compressionState
}

var encoders = sync.Pool{New: func() any { return new(encoder) }}

// Encode encodes a leaf of the column that parts make up, which has at least one
// row. It only reads them. A bad value is a *column.ValueError whose Row counts
// through the parts.
func Encode(l *leaf.Leaf, parts []column.View, opts Options) (*Chunk, error) {
	rows := 0
	for _, part := range parts {
		rows += part.Len()
	}
	e := newEncoder(l, rows, opts)
	defer e.release()
	e.cutter.Reset(l, parts)
	if err := e.encode(); err != nil {
		return nil, locate(err, l, parts)
	}
	return e.finish(), nil
}

func newEncoder(l *leaf.Leaf, rows int, opts Options) *encoder {
	e := encoders.Get().(*encoder)
	e.chunkState = chunkState{Options: opts, leaf: l, rows: rows, out: new(Chunk)}
	e.dict.active = l.Physical != format.Boolean
	e.table = page.Table{Pages: e.table.Pages[:0], BlockCRCs: e.table.BlockCRCs[:0]}
	e.headerBytes = e.headerBytes[:0]
	e.bounds.reset()
	e.indexes.reset(opts.Postings)
	return e
}

func (e *encoder) release() {
	if e.out != nil {
		e.out.Release()
	}
	e.cutter.Reset(nil, nil)
	e.chunkState = chunkState{}
	e.indexes.postings = nil
	if e.cutter.Footprint()+e.codec.Footprint()+cap(e.values)+cap(e.compressed) <= maxScratch {
		encoders.Put(e)
	}
}

// locate turns the finding that some value is bad into an error about its row.
func locate(err error, l *leaf.Leaf, parts []column.View) error {
	if !errors.Is(err, errBadValue) && !errors.Is(err, block.ErrNull) {
		return err
	}
	first := 0
	for _, part := range parts {
		if bad, ok := errors.AsType[*column.ValueError](part.Validate()); ok {
			return &column.ValueError{Column: l.Column, Row: first + bad.Row, Err: bad.Err}
		}
		for i := 0; i < part.Len() && !l.Path[0].Optional; i++ {
			if part.IsNull(i) {
				return &column.ValueError{Column: l.Column, Row: first + i, Err: block.ErrNull}
			}
		}
		first += part.Len()
	}
	return err
}

func (e *encoder) encode() error {
	for e.cutter.More() {
		p, err := e.cutter.Next(e.nextPageRows(), e.nextPageBytes())
		if err != nil {
			return err
		}
		if p.Entries > maxPageEntries {
			return &column.LimitError{Limit: "list elements in one row", Max: maxPageEntries, Got: int64(p.Entries)}
		}
		values, how, err := e.encodeValues(p)
		if err != nil {
			return err
		}
		e.index(p, how == format.RLEDictionary)
		e.addPage(p, values, how)
	}
	return nil
}

func (e *encoder) nextPageRows() int {
	if e.PageRows > 0 {
		return e.PageRows
	}
	// Double the page if, at the bytes per row so far, it would still be small. Do so only at a
	// multiple of the doubled size, so that pages do not straddle blocks of the usual sizes.
	aligned := e.row > 0 && e.row%(2*PageRows) == 0
	if aligned && len(e.out.Data)*2*PageRows <= smallPage*e.row {
		return 2 * PageRows
	}
	return PageRows
}

func (e *encoder) nextPageBytes() int {
	switch {
	case e.dict.active:
		return DictionaryPageBytes
	case e.row > 0 && e.table.Pages[len(e.table.Pages)-1].Compressed:
		return PageBytes
	}
	return PageBytes / 2
}

// encodeLevels sets e.levels to a page's levels, and returns the size of the
// repetition levels at their front.
func (e *encoder) encodeLevels(p *shred.Page) (repSize int) {
	last := e.leaf.Last()
	e.levels = e.levels[:0]
	if last.Rep > 0 {
		e.levels = encoding.AppendHybrid(e.levels, p.Rep, uint(bits.Len32(last.Rep)))
	}
	repSize = len(e.levels)
	switch {
	case last.Def == 0: // a required column has no definition levels
	case !e.leaf.Flat():
		e.levels = encoding.AppendHybrid(e.levels, p.Def, uint(bits.Len32(last.Def)))
	case p.Values == p.Rows:
		e.levels = encoding.AppendRun(e.levels, 1, p.Rows, 1)
	default:
		e.levels = encoding.AppendHybridBits(e.levels, p.Valid, p.Rows)
	}
	return repSize
}

// addPage appends a page to the chunk, given its encoded values, and counts it.
func (e *encoder) addPage(p *shred.Page, values []byte, how format.Encoding) {
	out := e.out
	repSize := e.encodeLevels(p)
	entry := page.Page{
		Rows: int32(p.Rows), Values: int32(p.Entries), Nulls: int32(p.Entries - p.Values), Encoding: uint8(how),
		RepSize: int32(repSize), DefSize: int32(len(e.levels) - repSize), FullSize: int32(len(e.levels) + len(values)),
		Bytes: int32(p.Bytes),
	}
	values, entry.Compressed = e.compressPage(values, how)
	entry.Size = int32(len(e.levels) + len(values))
	entry.CRC = container.ExtendChecksum(container.Checksum(e.levels), values)
	header := e.addHeader(page.AppendDataHeader(e.headerBytes, &entry))

	size := len(header) + int(entry.Size)
	if cap(out.Data)-len(out.Data) < size {
		// Expect the remaining rows to be like this page's, and an eighth larger.
		expected := min(size*(e.rows-e.row)/p.Rows*9/8, maxReserve)
		out.Data = bufpool.Grow(out.Data, max(size, expected))
	}
	out.Locations = append(out.Locations, format.PageLocation{
		Offset: int64(len(out.Data)), CompressedPageSize: int32(size), FirstRowIndex: int64(e.row),
	})
	out.Data = append(append(append(out.Data, header...), e.levels...), values...)
	e.table.Pages = append(e.table.Pages, entry)

	e.row += p.Rows
	e.noteEncoding(how)
	out.UncompressedSize += int64(len(header)) + int64(entry.FullSize)
	out.Values += int64(p.Entries)
	out.Nulls += int64(entry.Nulls)
	out.RawBytes += rawBytes(e.leaf, &entry)
}

// addHeader is given e.headerBytes with one more header appended. It keeps that as
// e.headerBytes, and returns the new header.
func (e *encoder) addHeader(all []byte) []byte {
	header := all[len(e.headerBytes):]
	e.headerBytes = all
	return header
}

func (e *encoder) noteEncoding(how format.Encoding) {
	if !slices.Contains(e.out.Encodings, how) {
		e.out.Encodings = append(e.out.Encodings, how)
	}
}

// finish hands over the chunk.
func (e *encoder) finish() *Chunk {
	out := e.out
	if e.dict.size > 0 {
		e.addDictionaryPage()
	}
	if e.leaf.Last().Def > 0 {
		e.noteEncoding(format.RLE)
	}
	slices.Sort(out.Encodings)
	// Name the codec even if no page is compressed: parquet-go takes a column's codec from its
	// first chunk.
	out.Codec = e.Codec
	out.DictionarySize = int64(len(out.Dictionary))
	out.Size = int64(len(out.Dictionary) + len(out.Data))
	out.Pages = len(e.table.Pages)
	out.Copied = e.cutter.Copied()

	e.table.HeadersCRC = container.Checksum(e.headerBytes)
	e.values = e.table.Append(e.values[:0])
	out.PageTable = slices.Clone(e.values)
	e.finishBounds()
	e.finishIndexes()
	e.out = nil
	return out
}
