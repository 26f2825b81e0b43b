package arrowfile

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
	"slices"

	"github.com/cowseg/cowseg/cmd/cowseg/internal/input/quota"
	"github.com/cowseg/cowseg/cmd/cowseg/internal/input/unpack"
)

// body is the buffers of one message. Arrow needs them whole, and their sender chose their size.
// So a body that the quota has no room for goes to a temporary file, decompressed, and is mapped.
type body struct {
	data     []byte
	decoded  int64          // its bytes once decompressed
	scratch  *unpack.Mapped // nil if data is on the heap
	credit   int64          // the size that it may claim before its bytes have arrived; see readFull
	releases []func()       // of the quota
}

// read takes the body of a message from r. limit bounds its bytes once decompressed. b must be freed
// even after an error.
func (b *body) read(h header, r io.Reader, memory *quota.Account, limit int64) error {
	stored, err := b.store(r, h.bodySize, memory)
	if err != nil {
		return err
	}
	compressed := h.kind != headerSchema && h.batch.has(batchCompression)
	var buffers []buffer
	b.decoded = h.bodySize
	if compressed {
		buffers, b.decoded, err = findBuffers(h, stored)
		if err != nil {
			return err
		}
	}
	if b.decoded > limit {
		return unpack.ErrTooLarge
	}

	// If there is room for the decompressed buffers too, Arrow makes them itself.
	if compressed && (b.scratch != nil || !b.keep(memory, b.decoded)) {
		if err := b.decompress(h, buffers); err != nil {
			return err
		}
	}
	if b.scratch != nil {
		b.data, err = b.scratch.Map()
	}
	return err
}

func (b *body) keep(memory *quota.Account, bytes int64) bool {
	release, ok := memory.Keep(bytes)
	if ok {
		b.releases = append(b.releases, release)
	}
	return ok
}

// store reads the body as it was sent.
func (b *body) store(r io.Reader, size int64, memory *quota.Account) (_ io.ReaderAt, err error) {
	if size == 0 || b.keep(memory, size) {
		b.data, err = readFull(r, size, b.credit)
		return bytes.NewReader(b.data), err
	}
	b.scratch, err = unpack.NewMapped()
	if err != nil {
		return nil, err
	}
	copied, err := io.Copy(b.scratch, io.LimitReader(r, size))
	if err == nil && copied < size {
		err = errCutShort
	}
	return b.scratch, err
}

// buffer is one buffer of a compressed body.
type buffer struct {
	place   []byte            // its offset and length in the metadata
	content *io.SectionReader // what follows its prefix
	size    int64             // once decompressed
	plain   bool              // it was left as it is
}

// In a compressed body, each buffer has a prefix: its size once decompressed, or leftPlain.
const (
	prefixSize = 8
	leftPlain  = -1
)

// findBuffers returns the buffers that are not empty, and the sum of their sizes.
func findBuffers(h header, stored io.ReaderAt) (buffers []buffer, total int64, err error) {
	const placeSize = 16
	const bestRatio = 1 << 15 // zstd's: 4 bytes for a block of 128 KiB
	for place := range slices.Chunk(h.batch.structs(batchBuffers, placeSize), placeSize) {
		offset := int64(binary.LittleEndian.Uint64(place))
		length := int64(binary.LittleEndian.Uint64(place[8:]))
		if length == 0 {
			continue
		}
		if offset < 0 || length < prefixSize || offset > h.bodySize-length {
			return nil, 0, errDamaged
		}
		var prefix [prefixSize]byte
		if _, err := stored.ReadAt(prefix[:], offset); err != nil {
			return nil, 0, err
		}
		b := buffer{place: place, content: io.NewSectionReader(stored, offset+prefixSize, length-prefixSize)}
		b.size = int64(binary.LittleEndian.Uint64(prefix[:]))
		if b.size == leftPlain {
			b.plain = true
			b.size = b.content.Size()
		}
		total += b.size
		if b.size < 0 || total < 0 || total/bestRatio > h.bodySize {
			return nil, 0, errDamaged
		}
		buffers = append(buffers, b)
	}
	return buffers, total, nil
}

// decompress replaces the body by a temporary file in which every buffer is left plain, and
// changes the message's metadata to match.
func (b *body) decompress(h header, buffers []buffer) error {
	const alignment = 8
	codecs := []unpack.Compression{unpack.LZ4, unpack.Zstd}
	compression := h.batch.child(batchCompression)
	codec := int(compression.GetByteSlot(slot(compressionCodec), 0))
	if codec >= len(codecs) {
		return errDamaged
	}
	plain, err := unpack.NewMapped()
	if err != nil {
		return err
	}
	sent := *b
	defer sent.free()
	*b = body{decoded: b.decoded, scratch: plain}

	out := bufio.NewWriterSize(plain, 64<<10) // which keeps its first error for Flush
	var offset int64
	for _, buffer := range buffers {
		padding := -buffer.size & (alignment - 1)
		binary.LittleEndian.PutUint64(buffer.place, uint64(offset))
		binary.LittleEndian.PutUint64(buffer.place[8:], uint64(prefixSize+buffer.size))
		offset += prefixSize + buffer.size + padding
		_ = binary.Write(out, binary.LittleEndian, int64(leftPlain))
		if err := buffer.writeTo(out, codecs[codec]); err != nil {
			return err
		}
		_, _ = out.Write(make([]byte, padding))
	}
	return out.Flush()
}

func (b buffer) writeTo(out io.Writer, codec unpack.Compression) error {
	if b.plain || b.size == 0 {
		codec = unpack.None
	}
	r, err := unpack.Decompress(bufio.NewReader(b.content), codec)
	if err != nil {
		return err
	}
	defer r.Close()
	// Asking for a byte more reaches the checksum, and shows a buffer that is too long.
	copied, err := io.Copy(out, io.LimitReader(r, b.size+min(b.size, 1)))
	if err == nil && copied != b.size {
		return fmt.Errorf("the Arrow data is damaged: a buffer does not decompress to its %d bytes", b.size)
	}
	return err
}

func (b *body) free() {
	b.scratch.Close()
	for _, release := range b.releases {
		release()
	}
	*b = body{}
}
