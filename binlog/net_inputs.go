package binlog

import (
	"bytes"
	"context"
	"fmt"
	"sort"
	"sync/atomic"

	"github.com/cowseg/cowseg/block"
	"github.com/cowseg/cowseg/internal/keycodec"
	"github.com/cowseg/cowseg/internal/parallel"
	"github.com/cowseg/cowseg/storage"
)

const (
	// maxKeptOpen bounds the files that stay open; the others are opened for each read.
	maxKeptOpen = 96
	// parallelReads is the number of files that are read at once.
	parallelReads = 8
	// minWindow and maxWindow bound the number of keys in a cursor's window.
	minWindow = 16
	maxWindow = 64 << 10
	// A window is cut by the bytes of its keys. A cursor asks for as many as would fit if they were
	// like those of its last window, and at first for firstWindow.
	firstWindow = 2048
	// minWindowBytes is what a cursor has however many files there are.
	minWindowBytes = 1 << 10
	// probeRows is how many keys one step of a search reads. Reading one decodes a whole page, so
	// the others cost little. Long keys end the step at probeBytes.
	probeRows  = 512
	probeBytes = 256 << 10
	// keyOverhead is about what a window takes for each key, beside its bytes.
	keyOverhead = 16
)

// inputs are the files of a netting.
type inputs struct {
	store       storage.Files
	segments    segments
	files       []input
	table       *block.Schema
	keySchema   *block.Schema
	windowBytes int64 // for each cursor
	keptOpen    atomic.Int32
}

type input struct {
	File
	reader  *Reader       // if it is kept open
	schema  *block.Schema // of its images
	cursors [2]cursor
}

// A window is the keys of some consecutive records.
type window struct {
	keycodec.Keys
	bytes int64   // of the keys, with their overhead
	ops   []Op    // if they were read
	sizes []int64 // of the whole images, if they were asked for
}

func (w *window) free() {
	w.Free()
	*w = window{}
}

// A cursor walks through the keys of one half of a file, a window at a time.
type cursor struct {
	// rank orders the records of one key from oldest to newest. It is twice the file's index, plus
	// one for the half of after images.
	rank     int32
	unread   half // the rows past the window
	window   window
	at       int
	head     []byte // window.At(at)
	nextRows int    // the size of the next window
	// checksPairs means that the file has updates whose images lie in other files.
	checksPairs bool
}

func (c *cursor) key() []byte    { return c.head }
func (c *cursor) spent() bool    { return c.at == c.window.Len() }
func (c *cursor) isBefore() bool { return c.rank%2 == 0 }

func (c *cursor) op() Op { return c.window.ops[c.at] }

// image returns the record that c is at.
func (c *cursor) image() image {
	return image{file: c.rank / 2, row: c.unread.from - uint32(c.window.Len()-c.at), size: c.window.sizes[c.at]}
}

func newInputs(store storage.Files, files []File, table *block.Schema, keyMemory int64, opts SegmentOptions) (*inputs, error) {
	keySchema, err := table.Project(table.KeyNames()...)
	cursors := 2 * max(len(files), 1)
	in := &inputs{store: store, segments: newSegments(store, opts), files: make([]input, len(files)), table: table, keySchema: keySchema}
	in.windowBytes = max(keyMemory/int64(cursors), minWindowBytes)
	for i, f := range files {
		in.files[i].File = f
	}
	return in, err
}

func (in *inputs) close() {
	for i := range in.files {
		in.closeFile(&in.files[i])
	}
	in.segments.close()
}

// closeSpent closes the files that have no key left, which makes room for others.
func (in *inputs) closeSpent() {
	for i := range in.files {
		if f := &in.files[i]; f.cursors[0].spent() && f.cursors[1].spent() {
			in.closeFile(f)
		}
	}
}

func (in *inputs) closeFile(f *input) {
	for i := range f.cursors {
		f.cursors[i].window.free()
		f.cursors[i].at = 0
	}
	if f.reader != nil {
		_ = f.reader.Close() // it was only read
		f.reader = nil
		in.keptOpen.Add(-1)
	}
}

// withReader calls read with file i open. Different files may be read at once.
func (in *inputs) withReader(ctx context.Context, i int, read func(*Reader) error) (err error) {
	f := &in.files[i]
	r := f.reader
	if r == nil {
		r, err = OpenWith(ctx, in.store, f.File, in.segments.borrowed())
		if err != nil {
			return err
		}
		if in.keptOpen.Add(1) <= maxKeptOpen {
			f.reader = r
		} else {
			in.keptOpen.Add(-1)
			defer r.Close()
		}
	}
	if err := read(r); err != nil {
		return r.wrap(err)
	}
	return nil
}

// start returns the cursors of all halves, by rank, each at its first key above afterKey.
func (in *inputs) start(ctx context.Context, afterKey []byte) ([]*cursor, error) {
	err := parallel.Each(ctx, len(in.files), parallelReads, func(ctx context.Context, i int) error {
		return in.withReader(ctx, i, func(r *Reader) error { return in.startFile(ctx, i, r, afterKey) })
	})
	if err != nil {
		return nil, err
	}
	cursors := make([]*cursor, 2*len(in.files))
	for i := range in.files {
		for side := range in.files[i].cursors {
			c := &in.files[i].cursors[side]
			cursors[c.rank] = c
		}
	}
	return cursors, nil
}

func (in *inputs) startFile(ctx context.Context, i int, r *Reader, afterKey []byte) (err error) {
	if !r.Mode().HasBeforeImages() {
		return ErrNoBeforeImages
	}
	if !in.table.SameKey(r.schema) {
		return fmt.Errorf("its key is %q, but the table's is %q", r.schema.KeyNames(), in.table.KeyNames())
	}
	f := &in.files[i]
	f.schema = r.schema
	for side, h := range r.summary.halves() {
		c := &f.cursors[side]
		c.rank = int32(2*i + 1 - side) // side 0 is the after images
		c.unread = h
		c.nextRows = firstWindow
		c.checksPairs = r.summary.Updated > 0 && len(r.summary.Segments) > 0
		if afterKey != nil {
			c.unread.from, err = in.search(ctx, r, h, afterKey)
			if err != nil {
				return err
			}
		}
		if err := in.refill(ctx, r, c); err != nil {
			return err
		}
	}
	return nil
}

// readKeys fills w, which is empty, with the first records of h: all of them, or those that take
// it to limit bytes. sized is that of a halfRead.
func (in *inputs) readKeys(ctx context.Context, r *Reader, h half, limit int64, sized *block.Schema, w *window) error {
	columns, err := r.schema.Project(r.schema.KeyNames()...)
	if err != nil {
		return err
	}
	// Small pieces keep the last one from taking w far past the limit.
	const piecesInAWindow = 2
	read := halfRead{
		columns: columns, sized: sized, batchBytes: limit / piecesInAWindow,
		batchRows: int(min(limit/piecesInAWindow/keyOverhead, DefaultBatchRows)),
	}
	for p, err := range r.scanHalf(ctx, h, read) {
		if err != nil {
			return err
		}
		first := w.Len()
		// The file may have narrower keys than the table, and those are encoded otherwise.
		keys, err := p.Block.View().Evolve(in.keySchema)
		p.Block.Release()
		if err != nil {
			return err
		}
		w.Append(keyColumns(in.table, keys.View()))
		keys.Release()
		w.ops = append(w.ops, p.Ops...)
		w.sizes = append(w.sizes, p.sizes...)
		for i := first; i < w.Len(); i++ {
			w.bytes += int64(len(w.At(i))) + keyOverhead
		}
		if w.bytes >= limit {
			break
		}
	}
	return nil
}

// blameRecord returns cause, which is that a record has the wrong key. If the record is a link,
// it returns an error that names the segment instead.
func (r *Reader) blameRecord(ctx context.Context, record uint32, cause error) error {
	if r.summary.Holds != linksOnly {
		return cause
	}
	links, err := r.linksOf(ctx, []uint32{record})
	if err != nil {
		return err
	}
	return r.misplaced(links[0])
}

// search returns the first row of h whose key is above key.
func (in *inputs) search(ctx context.Context, r *Reader, h half, key []byte) (uint32, error) {
	for h.len() > 0 {
		// Bisect by stretches of rows: read the middle one, and keep the side that has the answer.
		middle := h.withoutOps()
		middle.from += uint32(max(h.len()-probeRows, 0) / 2)
		middle.to = min(middle.from+probeRows, h.to)
		var keys window
		err := in.readKeys(ctx, r, middle, probeBytes, nil, &keys)
		from := middle.from
		to := from + uint32(keys.Len())
		below := uint32(sort.Search(keys.Len(), func(i int) bool { return bytes.Compare(keys.At(i), key) > 0 }))
		keys.free()
		switch {
		case err != nil:
			return 0, err
		case below == 0:
			h.to = from
		case from+below == to:
			h.from = to
		default:
			return from + below, nil
		}
	}
	return h.from, nil
}

// refill moves c to its next window. If there is none, c is spent.
func (in *inputs) refill(ctx context.Context, r *Reader, c *cursor) error {
	var previous []byte
	if c.window.Len() > 0 {
		previous = append([]byte{}, c.head...) // not nil, even for an empty key
	}
	c.window.free()
	c.at = 0
	c.head = nil
	if c.unread.len() == 0 {
		return nil
	}
	next := c.unread
	next.to = next.from + uint32(min(c.nextRows, next.len()))
	if !c.checksPairs {
		next = next.withoutOps()
	}
	sized := r.schema
	if in.table.Evolved() {
		sized = in.table // whose columns may be wider
	}
	if err := in.readKeys(ctx, r, next, in.windowBytes, sized, &c.window); err != nil {
		return err
	}
	// The merge would give wrong changes for keys that do not rise, so check them all.
	if at := firstOutOfOrder(previous, &c.window.Keys); at >= 0 {
		record := next.from + uint32(at)
		return r.blameRecord(ctx, record, damaged("its record %d is out of key order", record))
	}
	keys := int64(c.window.Len())
	c.unread.from += uint32(keys)
	c.head = c.window.At(0)
	c.nextRows = int(min(max(keys*in.windowBytes/c.window.bytes, minWindow), maxWindow))
	return nil
}

// advance moves c to its next key, if it has one.
func (in *inputs) advance(ctx context.Context, c *cursor) error {
	c.at++
	if !c.spent() {
		c.head = c.window.At(c.at)
		return nil
	}
	if c.unread.len() == 0 {
		return nil
	}
	return in.withReader(ctx, int(c.rank/2), func(r *Reader) error { return in.refill(ctx, r, c) })
}
