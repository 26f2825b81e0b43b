package arrowfile

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"maps"
	"math"
	"slices"

	"github.com/apache/arrow-go/v18/arrow/ipc"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/cowseg/cowseg/cmd/cowseg/internal/input/unpack"
)

var errCutShort = errors.New("the Arrow data is cut short")

// A framing returns the metadata of the next message and a reader that begins with its body, or io.EOF.
type framing func() (meta []byte, body io.Reader, err error)

func streamFraming(r io.Reader) framing {
	return func() ([]byte, io.Reader, error) {
		meta, err := readMetadata(r)
		return meta, r, err
	}
}

// readMetadata reads the length of a message's metadata, and then that.
func readMetadata(r io.Reader) ([]byte, error) {
	word, err := readFull(r, 4, 0)
	if len(word) == 0 && errors.Is(err, errCutShort) {
		return nil, io.EOF // the end marker is optional
	}
	if err == nil && string(word) == "\xff\xff\xff\xff" {
		word, err = readFull(r, 4, 0)
	}
	if err != nil {
		return nil, err
	}
	size := int32(binary.LittleEndian.Uint32(word))
	if size == 0 {
		return nil, io.EOF
	}
	return readFull(r, int64(size), 0)
}

// fileFraming gives the messages of a file in the order of a stream: the footer's schema, its
// dictionaries and its batches. It also returns how many batches there are.
func fileFraming(r *io.SectionReader) (_ framing, batches int, err error) {
	const blockSize = 24 // an offset, the length of the metadata with 4 bytes of padding, and that of the body
	var tail [10]byte    // the footer's length, and ARROW1
	if _, err := r.ReadAt(tail[:], r.Size()-10); err != nil || string(tail[4:]) != "ARROW1" {
		return nil, 0, errCutShort
	}
	size := int64(binary.LittleEndian.Uint32(tail[:]))
	data, err := readFull(io.NewSectionReader(r, max(0, r.Size()-10-size), size), size, 0)
	if err != nil {
		return nil, 0, err
	}
	footer := root(data)
	schema := schemaMessage(footer)
	blocks := footer.structs(footerBatches, blockSize)
	batches = len(blocks) / blockSize
	if batches > 0 {
		blocks = append(bytes.Clone(footer.structs(footerDictionaries, blockSize)), blocks...)
	}
	return func() ([]byte, io.Reader, error) {
		if meta := schema; meta != nil {
			schema = nil
			return meta, bytes.NewReader(nil), nil
		}
		if len(blocks) == 0 {
			return nil, nil, io.EOF
		}
		offset := int64(binary.LittleEndian.Uint64(blocks))
		metaSize := int64(binary.LittleEndian.Uint32(blocks[8:]))
		bodySize := int64(binary.LittleEndian.Uint64(blocks[16:]))
		blocks = blocks[blockSize:]
		if offset < 0 || offset > r.Size() || bodySize < 0 || bodySize > r.Size()-offset-metaSize {
			return nil, nil, errDamaged
		}
		meta, err := readMetadata(io.NewSectionReader(r, offset, metaSize))
		return meta, io.NewSectionReader(r, offset+metaSize, bodySize), err
	}, batches, nil
}

// readFull takes memory as the bytes arrive, not as size promises, unless that is at most credit.
func readFull(r io.Reader, size, credit int64) ([]byte, error) {
	if size < 0 || size > math.MaxInt {
		return nil, errDamaged
	}
	if file, ok := r.(*io.SectionReader); ok && size == file.Size() { // its bytes are known to be there
		credit = size
	}
	if size <= credit {
		data := make([]byte, size)
		if n, _, err := unpack.Fill(r, data); err != nil || n == len(data) {
			return data, err
		}
		return nil, errCutShort
	}
	data, _, err := unpack.Peek(r, int(size))
	if err == nil && int64(len(data)) < size {
		return data, errCutShort
	}
	return data[:len(data):len(data)], err
}

// messages hands Arrow's reader the messages of one stream or file, once they have been checked.
// It owns their bodies: that of a batch until the next message, and that of a dictionary until it
// is replaced. It is also the reader's allocator, which grants only what those bodies can need.
type messages struct {
	options Options
	next    framing
	isFile  bool

	batch        *body
	dictionaries map[int64][]*body // each with its deltas
	decoded      int64             // bytes of all those, once decompressed
	largestBody  int64             // that has arrived
}

func (*messages) Retain()  {}
func (*messages) Release() {}

func (m *messages) Message() (*ipc.Message, error) {
	m.drop(m.batch)
	m.batch = nil
	meta, r, err := m.next()
	if err != nil {
		return nil, err
	}
	h, err := parseHeader(meta)
	if err != nil {
		return nil, err
	}
	if earlier := m.dictionaries[h.dictionary]; h.kind == headerDictionary && !h.isDelta && earlier != nil {
		if m.isFile {
			return nil, errors.New("an Arrow file has two dictionaries for one column")
		}
		m.drop(earlier...)
		delete(m.dictionaries, h.dictionary)
	}

	// The body is noted before it is read, so that close frees it whatever happens.
	b := &body{credit: 2 * m.largestBody}
	if h.kind == headerDictionary {
		m.dictionaries[h.dictionary] = append(m.dictionaries[h.dictionary], b)
	} else {
		m.batch = b
	}
	err = b.read(h, r, m.options.Memory, m.options.maxDecoded()-m.decoded)
	m.decoded += b.decoded
	if err != nil {
		return nil, err
	}
	m.largestBody = max(m.largestBody, h.bodySize)
	return ipc.NewMessage(memory.NewBufferBytes(meta), memory.NewBufferBytes(b.data)), nil
}

func (m *messages) drop(bodies ...*body) {
	for _, b := range bodies {
		if b != nil {
			m.decoded -= b.decoded
			b.free()
		}
	}
}

// mapped returns the temporary files of the bodies that are not on the heap.
func (m *messages) mapped() (files []*unpack.Mapped) {
	for _, bodies := range append(slices.Collect(maps.Values(m.dictionaries)), []*body{m.batch}) {
		for _, b := range bodies {
			if b.scratch != nil {
				files = append(files, b.scratch)
			}
		}
	}
	return files
}

func (m *messages) close() {
	m.drop(m.batch)
	m.batch = nil
	for _, bodies := range m.dictionaries {
		m.drop(bodies...)
	}
	clear(m.dictionaries)
}

// Allocate is called to decompress a buffer, and to join a dictionary with its deltas. Arrow gives
// an allocator no way to fail but a panic.
func (m *messages) Allocate(size int) []byte {
	const padding = 64 << 10
	if size > math.MaxInt32 || int64(size) > 2*m.decoded+padding {
		panic(fmt.Errorf("a buffer of %d bytes is over the limit of 2 GiB, or more than the input can hold", size))
	}
	return memory.NewGoAllocator().Allocate(size)
}

func (m *messages) Reallocate(size int, b []byte) []byte {
	grown := m.Allocate(size)
	copy(grown, b)
	return grown
}

// Free leaves the memory to the garbage collector, since columns may share it.
func (*messages) Free([]byte) {}
