package rowdiff

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"iter"
	"slices"
	"time"

	"github.com/cowseg/cowseg/internal/rowcmp"
	"github.com/cowseg/cowseg/storage"
)

// rowBytes is the size of an encoded row: its digest, its segment and its number.
const rowBytes = 16 + 4 + 4

func (r row) appendTo(dst []byte) []byte {
	dst = binary.LittleEndian.AppendUint64(dst, r.digest[0])
	dst = binary.LittleEndian.AppendUint64(dst, r.digest[1])
	dst = binary.LittleEndian.AppendUint32(dst, uint32(r.segment))
	return binary.LittleEndian.AppendUint32(dst, r.number)
}

func visitRows(data []byte, visit func(row)) {
	for r := range slices.Chunk(data, rowBytes) {
		visit(row{
			digest:  rowcmp.Digest{binary.LittleEndian.Uint64(r), binary.LittleEndian.Uint64(r[8:])},
			segment: int(binary.LittleEndian.Uint32(r[16:])),
			number:  binary.LittleEndian.Uint32(r[20:]),
		})
	}
}

// parts are the rows of a side, divided by their digests. Each part has a buffer, which goes to one
// scratch file as a piece whenever it is full.
type parts struct {
	Options
	buffers [][]byte
	pieces  [][]piece // of each part

	name   string // of the file, once it may exist
	writer storage.Writer
	size   int64
	file   storage.File
}

type piece struct {
	offset   int64
	size     int
	checksum uint32
}

// divide returns rows in so many parts, which the caller removes. An error leaves no file.
func divide(ctx context.Context, rows iter.Seq2[row, error], count int, o Options) (*parts, error) {
	p := &parts{Options: o, buffers: make([][]byte, count), pieces: make([][]piece, count)}
	if err := p.fill(ctx, rows); err != nil {
		p.remove(ctx)
		return nil, err
	}
	return p, nil
}

func (p *parts) fill(ctx context.Context, rows iter.Seq2[row, error]) (err error) {
	pieceBytes := int(p.Memory) / len(p.buffers)
	for r, err := range rows {
		if err != nil {
			return err
		}
		part := r.digest[0] % uint64(len(p.buffers))
		p.buffers[part] = r.appendTo(p.buffers[part])
		if len(p.buffers[part]) < pieceBytes {
			continue
		}
		if p.writer == nil {
			p.name = p.Name()
			p.writer, err = p.Store.Create(ctx, p.name)
			if err != nil {
				return err
			}
		}
		if err := p.writePiece(int(part)); err != nil {
			return err
		}
	}
	if p.writer == nil {
		return nil
	}
	if err := p.writer.Finish(); err != nil {
		return err
	}
	p.writer = nil
	p.file, err = p.Store.Open(ctx, p.name)
	return err
}

func (p *parts) writePiece(part int) error {
	data := p.buffers[part]
	p.pieces[part] = append(p.pieces[part], piece{offset: p.size, size: len(data), checksum: crc32.ChecksumIEEE(data)})
	p.size += int64(len(data))
	p.buffers[part] = data[:0]
	_, err := p.writer.Write(data)
	return err
}

// each visits the rows of one part, in the order in which they came.
func (p *parts) each(ctx context.Context, part int, visit func(row)) error {
	var data []byte
	for _, piece := range p.pieces[part] {
		data = slices.Grow(data[:0], piece.size)[:piece.size]
		if err := p.file.ReadAt(ctx, data, piece.offset); err != nil {
			return err
		}
		if crc32.ChecksumIEEE(data) != piece.checksum {
			return fmt.Errorf("the scratch file %s does not hold what was written to it", p.name)
		}
		visitRows(data, visit)
	}
	visitRows(p.buffers[part], visit)
	return ctx.Err()
}

// remove removes the scratch file, if there is one, even if ctx has ended.
func (p *parts) remove(ctx context.Context) {
	if p.name == "" {
		return
	}
	var err error
	if p.writer != nil {
		err = p.writer.Abort()
	}
	if p.file != nil {
		err = p.file.Close()
	}
	const patience = time.Minute
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), patience)
	defer cancel()
	if err := errors.Join(err, p.Store.Remove(ctx, p.name)); err != nil {
		p.LeftBehind(err)
	}
}
