// Package page describes the pages of a column chunk, in two forms. Parquet's page headers
// serve other readers. Our reader uses the page table instead, which says the same, is read
// once for a chunk, and has a checksum, as the headers do not.
//
//	chunk        [header, dictionary]  header, body  header, body ...
//	body         repetition levels, definition levels, values
//	page table   the headers' checksum, [the dictionary's entry and block checksums],
//	             an entry for each data page
//
// docs/format.md has the fields of an entry.
package page

import (
	"math"
	"sort"

	"github.com/parquet-go/parquet-go/format"

	"github.com/cowseg/cowseg/internal/wire"
	"github.com/cowseg/cowseg/segment/internal/compress"
	"github.com/cowseg/cowseg/segment/internal/container"
)

const (
	// MaxSize is the most bytes in a page, and the most values.
	MaxSize = math.MaxInt32 - 1<<10
	// DictionaryBlock is the span of each checksum of a dictionary that can be
	// read in part.
	DictionaryBlock = 4 << 10

	maxHeader = 255
)

// Page is a data page, or the dictionary page. Its body is repetition levels,
// definition levels and values, of which only the values are compressed.
type Page struct {
	Offset     int64 // of the body in the file
	FirstRow   uint32
	Rows       int32
	Values     int32 // nulls included
	Nulls      int32
	Size       int32 // of the body as stored
	FullSize   int32 // of the body uncompressed
	RepSize    int32
	DefSize    int32
	Bytes      int32 // the total length of the values, if they are byte arrays
	CRC        uint32
	HeaderSize uint8
	Encoding   uint8 // a format.Encoding
	Compressed bool
}

// Extent returns where the body is.
func (p *Page) Extent() container.Extent {
	return container.Extent{Offset: p.Offset, Size: int(p.Size), CRC: p.CRC}
}

// EndRow returns the row after the page's last.
func (p *Page) EndRow() uint32 { return p.FirstRow + uint32(p.Rows) }

// Table lists the pages of a chunk.
type Table struct {
	Dictionary Page     // absent if its HeaderSize is 0
	BlockCRCs  []uint32 // of each DictionaryBlock, if the dictionary is in its codec's stored form
	Pages      []Page
	HeadersCRC uint32 // of the data pages' headers, followed by the dictionary's
	FrontCoded bool   // set by Parse if every page is DELTA_BYTE_ARRAY, with a value for each row
}

// Find returns the index of the page that holds a row of the row group.
func (t *Table) Find(row uint32) int {
	return sort.Search(len(t.Pages), func(i int) bool { return t.Pages[i].EndRow() > row })
}

// Check checks every byte of the table's chunk, which begins at offset, against its checksum.
func (t *Table) Check(chunk []byte, offset int64) error {
	var headers uint32
	check := func(p *Page) error {
		body := p.Offset - offset
		headers = container.ExtendChecksum(headers, chunk[body-int64(p.HeaderSize):body])
		return p.Extent().Check(chunk[body:][:p.Size], "page")
	}
	for i := range t.Pages {
		if err := check(&t.Pages[i]); err != nil {
			return err
		}
	}
	if t.Dictionary.HeaderSize != 0 {
		if err := check(&t.Dictionary); err != nil {
			return err
		}
	}
	if headers != t.HeadersCRC {
		return container.Damaged(offset, "the page headers of this chunk fail their checksum")
	}
	return nil
}

// Append appends the stored form of t, which holds no offset.
func (t *Table) Append(dst []byte) []byte {
	dst = wire.AppendCRC(dst, t.HeadersCRC)
	if t.Dictionary.HeaderSize != 0 {
		dst = wire.AppendInt(t.Dictionary.append(dst), len(t.BlockCRCs))
		for _, crc := range t.BlockCRCs {
			dst = wire.AppendCRC(dst, crc)
		}
	}
	for i := range t.Pages {
		dst = t.Pages[i].append(dst)
	}
	return dst
}

func (p *Page) append(dst []byte) []byte {
	kind := int32(p.Encoding) << 1
	if p.Compressed {
		kind |= 1
	}
	for _, v := range [...]int32{kind, int32(p.HeaderSize), p.Size, p.Rows, p.Values - p.Rows, p.Nulls, p.RepSize, p.DefSize, p.Bytes} {
		dst = wire.AppendInt(dst, v)
	}
	if p.Compressed {
		dst = wire.AppendInt(dst, p.FullSize)
	}
	return wire.AppendCRC(dst, p.CRC)
}

// minEntry is the fewest bytes that a page takes in the table.
const minEntry = 13

// Parse reads the table of a chunk that has the given rows, and checks that its
// pages tile the chunk and that each one's numbers are possible.
func Parse(src []byte, c *container.Chunk, rows int) (*Table, error) {
	r := wire.NewReader(src)
	t := &Table{HeadersCRC: r.CRC(), FrontCoded: true}
	t.Pages = make([]Page, min(c.Pages, r.Len()/minEntry))
	offset := c.Offset
	if c.DictionarySize > 0 {
		d := &t.Dictionary
		offset = d.parse(r, offset, c.Codec)
		t.BlockCRCs = make([]uint32, r.Int(r.Len()/4))
		for i := range t.BlockCRCs {
			t.BlockCRCs[i] = r.CRC()
		}
		r.Require(offset == c.Offset+c.DictionarySize && d.RepSize == 0 && d.DefSize == 0)
		if len(t.BlockCRCs) > 0 {
			// It can be read in part, so it has a checksum for each block and is in the stored form.
			size := int(d.FullSize)
			r.Require(len(t.BlockCRCs) == (size+DictionaryBlock-1)/DictionaryBlock)
			r.Require(int(d.Size) == compress.StoredOffset(c.Codec, size, size-1)+1)
		}
	}
	row := 0
	values := int64(0)
	for i := range t.Pages {
		p := &t.Pages[i]
		p.FirstRow = uint32(row)
		offset = p.parse(r, offset, c.Codec)
		row += int(p.Rows)
		values += int64(p.Values)
		r.Require(p.Rows > 0)
		if format.Encoding(p.Encoding) != format.DeltaByteArray || p.Nulls > 0 || p.Values != p.Rows {
			t.FrontCoded = false
		}
	}
	if !r.Done() || row != rows || values != c.Values || offset != c.Offset+c.Size {
		return nil, container.Damaged(c.PageTable.Offset, "the page table is malformed")
	}
	return t, nil
}

// parse reads the entry of a page whose header is at offset, and returns where the page ends.
func (p *Page) parse(r *wire.Reader, offset int64, codec compress.Codec) (end int64) {
	field := func(limit int32) int32 { return int32(r.Int(int(limit))) }
	kind := field(2*int32(format.RLEDictionary) + 1)
	p.Encoding = uint8(kind >> 1)
	p.Compressed = kind&1 != 0
	p.HeaderSize = uint8(field(maxHeader))
	p.Size = field(MaxSize)
	p.Rows = field(container.MaxPageRows)
	p.Values = p.Rows + field(MaxSize-p.Rows)
	p.Nulls = field(p.Values)
	p.RepSize = field(p.Size)
	p.DefSize = field(p.Size - p.RepSize)
	p.Bytes = field(MaxSize)
	p.FullSize = p.Size
	if p.Compressed {
		levels := p.RepSize + p.DefSize
		p.FullSize = field(MaxSize)
		r.Require(p.FullSize >= levels && compress.CanExpand(codec, int(p.Size-levels), int(p.FullSize-levels)))
	}
	p.CRC = r.CRC()
	p.Offset = offset + int64(p.HeaderSize)
	return p.Offset + int64(p.Size)
}
