package segment

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"math"
	"slices"

	"github.com/cowseg/cowseg/block"
	"github.com/cowseg/cowseg/column"
	"github.com/cowseg/cowseg/internal/keycodec"
	"github.com/cowseg/cowseg/internal/mergeheap"
	"github.com/cowseg/cowseg/segment/internal/chunkdec"
	"github.com/cowseg/cowseg/segment/internal/container"
)

// To walk through keys, at most so many are read at a time, and so many bytes of them.
const (
	keyBatchRows  = 2048
	keyBatchBytes = 1 << 20
)

// MergeInput is a segment to merge, with the rows that are deleted from it.
type MergeInput struct {
	Reader  *Reader
	Deleted RowSet
	// DeletedTombstones are left out too. They are numbered from 0, as [Reader.Tombstones] yields them.
	DeletedTombstones RowSet
}

// Merge writes the live rows of inputs to w, which has had nothing written to it
// and which the caller then finishes. It borrows the readers. An error ends w.
//
// Rows come out in key order, and no key may be live in two inputs. If w has no
// key index, they come out in the order of the inputs. w's schema may have
// nullable columns that an input lacks, and may lack an input's _change_type. If
// it has evolved, the inputs may be of any earlier version of it.
//
// Of a key's tombstones, the one with the greatest
// sequence value is kept, unless the key has a live row or that value is below horizon. A NULL
// horizon drops no tombstone for its value.
//
// Merge holds one column of one row group at a time, and a few pages of keys for
// each input.
func Merge(ctx context.Context, w *Writer, inputs []MergeInput, horizon column.Value) (*RowMap, error) {
	return MergeInto(ctx, func() (*Writer, error) { return w, nil }, inputs, MergeOptions{Horizon: horizon})
}

// MergeOptions adjust [MergeInto]. The zero value works. To merge within the memory and the workers
// that loads use, call Pool.Merge of package flush, which sets Memory, Workers, Reserve and Compute.
type MergeOptions struct {
	// Horizon is that of [Merge].
	Horizon column.Value
	// An output ends at MaxRows, or with the row group that takes it to MaxSize bytes. 0 is no limit.
	MaxRows, MaxSize int64
	// Memory is about the most bytes to hold, unless one row needs more. Less of it makes smaller
	// row groups. 0 is no limit but that of a row group.
	Memory int64
	// Workers is how many columns may be worked on at once: one if 0.
	Workers int
	// Reserve, unless nil, is asked for the bytes that each row group needs, which are at most
	// Memory. They are released before it is asked again.
	Reserve func(ctx context.Context, bytes int64) (release func(), err error)
	// Compute, unless nil, runs each piece of encoding, and may be called by all workers at once.
	Compute func(ctx context.Context, encode func() error) error
}

func (o MergeOptions) withDefaults() (MergeOptions, error) {
	if o.MaxRows < 0 || o.MaxSize < 0 || o.Memory < 0 || o.Workers < 0 {
		return o, errors.New("segment: an option of the merge is negative")
	}
	o.MaxRows = cmp.Or(o.MaxRows, math.MaxInt64)
	o.MaxSize = cmp.Or(o.MaxSize, math.MaxInt64)
	o.Memory = cmp.Or(o.Memory, math.MaxInt64)
	if o.Reserve == nil {
		o.Reserve = func(context.Context, int64) (func(), error) { return func() {}, nil }
	}
	if o.Compute == nil {
		o.Compute = func(_ context.Context, encode func() error) error { return encode() }
	}
	return o, nil
}

// MergeInto is [Merge] with limits, and likewise borrows the readers. It calls next for its first
// output, and for another whenever there is more to write and the last is full. The writers must be
// alike in schema and options. The caller finishes each, and may do so as soon as next is called
// again. An error ends the writer that next returned last, and the caller then discards the earlier
// outputs.
//
// The RowMap numbers the rows through all the outputs, so together they can have no more rows than
// one segment can.
func MergeInto(ctx context.Context, next func() (*Writer, error), inputs []MergeInput, opts MergeOptions) (_ *RowMap, err error) {
	opts, err = opts.withDefaults()
	if err != nil {
		return nil, err
	}
	m := newMerger(opts, inputs)
	m.next = next
	m.w, err = next()
	if err != nil {
		return nil, err
	}
	err = errEnded // what the deferred function sees after a panic
	defer func() {
		if err != nil {
			m.w.end(err)
		}
	}()
	if err := m.run(ctx, inputs); err != nil {
		return nil, err
	}
	return m.rowMap, nil
}

// merger is one run of MergeInto. It first picks rows by their keys alone. It then cuts them into
// row groups by their sizes, and fetches and writes those a few columns at a time.
type merger struct {
	opts        MergeOptions
	columnBytes int64 // the most that the columns in hand may take, counted once
	next        func() (*Writer, error)
	w           *Writer

	// By input:
	files      []*file
	columns    [][]int // the file's column for each of the output, or -1
	keyWindows []int64 // the bytes of its keys that are in memory

	picked pickedRows
	rows   int64 // picked so far, written or not
	rowMap *RowMap
}

// newMerger returns a merger that has no writer yet.
func newMerger(opts MergeOptions, inputs []MergeInput) *merger {
	return &merger{
		opts: opts, rowMap: newRowMap(inputs),
		picked: pickedRows{rows: make([][]uint32, len(inputs))}, keyWindows: make([]int64, len(inputs)),
		columnBytes: opts.Memory / (columnCopies + 1), // one part is left for the keys of the inputs
	}
}

func (m *merger) run(ctx context.Context, inputs []MergeInput) error {
	if err := m.w.do(func() error { return m.check(ctx, inputs) }); err != nil {
		return err
	}
	pick := m.concatenate
	if m.w.layout.Keyed {
		pick = m.interleave
	}
	if err := pick(ctx, inputs); err != nil {
		return err
	}
	for len(m.picked.order) > 0 {
		if err := m.writeGroup(ctx); err != nil {
			return err
		}
	}
	return nil
}

// makeRoom goes on to the next output if the present one is full.
func (m *merger) makeRoom() error {
	written := m.w.rows > 0 || len(m.w.layout.Tombstones) > 0
	if full := int64(m.w.rows) >= m.opts.MaxRows || m.w.sink.Offset() >= m.opts.MaxSize; !full || !written {
		return nil
	}
	w, err := m.next()
	if err != nil {
		return err
	}
	alike := w.encoder.schema.Equal(m.w.encoder.schema) && w.layout.Keyed == m.w.layout.Keyed
	m.w = w
	if !alike || w.rows+w.pendingRows > 0 {
		return errors.New("segment: each output of a merge must be a new writer, with the schema and options of the first")
	}
	return w.err
}

// check fills m.files and m.columns, and refuses a merge that would lose rows, columns or tombstones.
func (m *merger) check(ctx context.Context, inputs []MergeInput) error {
	w := m.w
	schema := w.encoder.schema
	horizon := m.opts.Horizon
	if w.rows+w.pendingRows > 0 {
		return errors.New("segment: Merge needs a writer that has no rows yet")
	}
	if s := w.encoder.sequence(); !horizon.IsNull() && (s == nil || s.Type.CheckValue(horizon) != nil) {
		return fmt.Errorf("segment: the horizon %v is not a value of the sequence column", horizon)
	}
	for _, in := range inputs {
		f, err := in.Reader.begin(ctx)
		if err != nil {
			return err
		}
		cols, err := f.match(schema)
		if err != nil {
			return err
		}
		if err := f.checkKeptIn(schema); err != nil {
			return err
		}
		sameKey := slices.EqualFunc(w.encoder.key, f.key, func(col, stored int) bool { return cols[col] == stored })
		sameSequence := f.schema.Sequence() < 0
		if schema.Sequence() >= 0 {
			sameSequence = cols[schema.Sequence()] == f.schema.Sequence()
		}
		fits := len(f.runs) == 0 // an output without a key index cannot hold tombstones
		if w.layout.Keyed {
			fits = f.layout.Keyed && sameKey && sameSequence
		}
		if !fits {
			return fmt.Errorf("segment: %s and the output of the merge differ in their key or sequence column", f.name)
		}
		m.files = append(m.files, f)
		m.columns = append(m.columns, cols)
	}
	return nil
}

// mergeBatch is some live rows of an input, or one tombstone. It is valid until the next batch
// of the same stream is read.
type mergeBatch struct {
	rows     []uint32 // nil for a tombstone
	keys     [][]byte
	sequence column.Value // of the tombstone
}

// mergeStream is the live rows, or the tombstones, of an input to a merge.
type mergeStream struct {
	input int
	next  func() (*mergeBatch, error, bool)
	batch *mergeBatch
	at    int
}

func (s *mergeStream) key() []byte { return s.batch.keys[s.at] }

// step moves to the next key, or at first to the first, and reports whether there is one.
func (s *mergeStream) step() (ok bool, err error) {
	s.at++
	if s.batch != nil && s.at < len(s.batch.keys) {
		return true, nil
	}
	s.at = 0
	s.batch, err, ok = s.next()
	return ok && err == nil, err
}

// liveRows yields the rows of an input that are not deleted, with their keys if the output has a
// key index. It loads the page tables that sizeOf needs for them.
func (m *merger) liveRows(ctx context.Context, input int, deleted RowSet) iter.Seq2[*mergeBatch, error] {
	return func(yield func(*mergeBatch, error) bool) {
		f := m.files[input]
		var keys keycodec.Keys
		defer keys.Free()
		batch := new(mergeBatch)
		var cols []int
		if m.w.layout.Keyed {
			cols = f.key
		}
		// Keys are in memory twice, as decoded from the file and as encoded to be compared.
		const keyCopies = 2
		keyBytes := min(m.columnBytes/int64(keyCopies*len(m.files)), keyBatchBytes)
		keyTypes := m.w.encoder.keyTypes()
		opened := slices.Concat(cols, f.varying(m.columns[input]))
		yieldGroup := func(index int) error {
			rows := allRows(&f.layout.Groups[index])
			rows.remove(deleted)
			if rows.count() == 0 {
				return nil
			}
			r, err := f.openGroup(ctx, index, opened, 0)
			if err != nil {
				return err
			}
			defer r.close()
			// Every input has its key columns open at once, so each reads ahead less.
			r.window = maxWindow / 4
			return r.requests(rows, cols, keyBatchRows, keyBytes, func(req chunkdec.Request) error {
				batch.rows = req.Rows
				if len(cols) > 0 {
					if err := r.readKeysAs(ctx, req, keyTypes, &keys); err != nil {
						return err
					}
					batch.keys = keys.Slices(batch.keys[:0])
					m.keyWindows[input] = keyCopies * f.boundAll(index, cols, req.Rows)
				}
				if !yield(batch, nil) {
					return errStopped
				}
				return nil
			})
		}
		for index := range f.groups {
			if err := yieldGroup(index); err != nil {
				if !errors.Is(err, errStopped) {
					yield(nil, err)
				}
				return
			}
		}
	}
}

// liveTombstones yields the tombstones of f that are not deleted, in key order, one to a batch, as
// schema encodes them.
func (f *file) liveTombstones(ctx context.Context, schema *block.Schema, deleted RowSet) iter.Seq2[*mergeBatch, error] {
	return func(yield func(*mergeBatch, error) bool) {
		batch := &mergeBatch{keys: make([][]byte, 1)}
		var place uint32
		for run := range f.runs {
			for t, err := range f.tombstonesIn(ctx, run, schema) {
				place++
				if err == nil && deleted.Contains(place-1) {
					continue
				}
				batch.keys[0] = t.Key
				batch.sequence = t.Sequence
				if !yield(batch, err) || err != nil {
					return
				}
			}
		}
	}
}

// concatenate picks the live rows of one input after another.
func (m *merger) concatenate(ctx context.Context, inputs []MergeInput) error {
	for input := range m.files {
		for batch, err := range m.liveRows(ctx, input, inputs[input].Deleted) {
			for i := 0; err == nil && i < len(batch.rows); i++ {
				err = m.add(ctx, input, batch.rows[i])
			}
			if err != nil {
				return err
			}
		}
	}
	return nil
}

// interleave picks the live rows of all inputs in key order, and writes the tombstones that
// are still needed.
func (m *merger) interleave(ctx context.Context, inputs []MergeInput) error {
	// Each input gives two sorted streams: its live rows and its tombstones.
	streams := make([]mergeStream, 0, 2*len(m.files))
	heap := mergeheap.New(cap(streams))
	for input, f := range m.files {
		rows := m.liveRows(ctx, input, inputs[input].Deleted)
		tombstones := f.liveTombstones(ctx, m.w.encoder.schema, inputs[input].DeletedTombstones)
		for _, batches := range []iter.Seq2[*mergeBatch, error]{rows, tombstones} {
			next, stop := iter.Pull2(batches)
			defer stop()
			s := mergeStream{input: input, next: next}
			if ok, err := s.step(); err != nil {
				return err
			} else if ok {
				heap.Push(len(streams), s.key())
				streams = append(streams, s)
			}
		}
	}

	var key []byte // a copy, since a stream reuses its memory when it moves on
	for heap.Len() > 0 {
		// Take all that the streams have for the least key.
		key = append(key[:0], heap.TopKey()...)
		live := -1                // the input with a live row for the key
		var deleted bool          // some input has a tombstone for it
		var greatest column.Value // of the tombstones' sequence values
		for same := true; same; same = heap.TopIs(key) {
			s := &streams[heap.Top()]
			switch {
			case s.batch.rows == nil:
				deleted = true
				if column.Compare(s.batch.sequence, greatest) > 0 {
					greatest = s.batch.sequence
				}
			case live >= 0:
				return fmt.Errorf("segment: the key %x is live in both %s and %s", key, m.files[live].name, m.files[s.input].name)
			default:
				live = s.input
				if err := m.add(ctx, s.input, s.batch.rows[s.at]); err != nil {
					return err
				}
			}
			switch ok, err := s.step(); {
			case err != nil:
				return err
			case ok:
				heap.ReplaceTop(s.key())
			default:
				heap.Pop()
			}
		}
		// A live row takes a tombstone's place. NULL compares below every value, so a NULL horizon
		// drops none.
		if deleted && live < 0 && column.Compare(greatest, m.opts.Horizon) >= 0 {
			if err := m.addTombstone(ctx, key, greatest); err != nil {
				return err
			}
		}
	}
	return nil
}

// add picks a row, and writes a row group once there are enough rows for a full one.
func (m *merger) add(ctx context.Context, input int, row uint32) error {
	m.rows++
	if m.rows > container.MaxRows {
		return &column.LimitError{Limit: "rows in a merge", Max: container.MaxRows, Got: m.rows}
	}
	p := &m.picked
	p.order = append(p.order, uint32(input))
	p.rows[input] = append(p.rows[input], row)
	if len(p.order) < m.w.groupRows {
		return nil
	}
	return m.writeGroup(ctx)
}

func (m *merger) addTombstone(ctx context.Context, key []byte, sequence column.Value) error {
	if err := errors.Join(ctx.Err(), m.makeRoom()); err != nil {
		return err
	}
	return m.w.do(func() error { return m.w.addTombstone(key, sequence) })
}
