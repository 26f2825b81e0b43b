package run

import (
	"io"

	"github.com/cowseg/cowseg/column"
	"github.com/cowseg/cowseg/flush/internal/loadfiles"
	"github.com/cowseg/cowseg/flush/internal/meter"
	"github.com/cowseg/cowseg/flush/internal/sched"
	"github.com/cowseg/cowseg/internal/bufpool"
	"github.com/cowseg/cowseg/segment"
)

// park keeps aside rows that the segment will not hold, as selectRows names them. It returns
// the name of a scratch segment that has them, or "" if there are none.
func (f *Flush) park(t *sched.Task, keys []uint32) (string, error) {
	if len(keys) == 0 {
		return "", nil
	}
	files := f.Env.Files

	// If they are many, as when a stream is replayed, they go straight to the store, a column
	// at a time. An eighth of the room is what the flush can spare for a buffer.
	if int64(len(keys))*int64(f.RowSize) > f.Room.Held()/8 {
		name := files.NextName(loadfiles.Spill)
		return name, files.Write(t, name, func(out io.Writer) error {
			info, err := f.writeParked(out, keys)
			f.Env.Meter.Add(meter.SpilledBytes, info.Size)
			return err
		})
	}

	var out pooledBuffer
	defer func() { bufpool.Put(out.take()) }()
	if _, err := f.writeParked(&out, keys); err != nil {
		return "", err
	}
	scratch, err := files.Keep(t, out.take(), f.Room)
	return scratch.Name, err
}

func (f *Flush) writeParked(out io.Writer, keys []uint32) (segment.Info, error) {
	w, err := segment.NewWriter(out, f.Env.Rules.Given, segment.Options{Unordered: true})
	if err != nil {
		return segment.Info{}, err
	}
	defer w.Abort()
	for _, group := range cutRowGroups(len(keys), f.RowSize, segment.DefaultRowGroupRows) {
		rows, err := f.selectRows(keys[group.from:group.to])
		if err != nil {
			return segment.Info{}, err
		}
		defer rows.Release()
		err = w.WriteColumns(group.len(), func(col int) (*column.Column, error) {
			pieces, err := rows.Column(col)
			if err != nil {
				return nil, err
			}
			defer releaseAll(pieces)
			return column.Concat(viewsOf(pieces)...)
		})
		if err != nil {
			return segment.Info{}, err
		}
	}
	return w.Finish()
}

// A pooledBuffer gathers bytes in pooled memory.
type pooledBuffer struct{ data []byte }

func (b *pooledBuffer) Write(p []byte) (int, error) {
	b.data = append(bufpool.Grow(b.data, len(p)), p...)
	return len(p), nil
}

// take returns the bytes and leaves b empty.
func (b *pooledBuffer) take() []byte {
	data := b.data
	b.data = nil
	return data
}
