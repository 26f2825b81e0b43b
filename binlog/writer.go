package binlog

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"

	"github.com/cowseg/cowseg/block"
	"github.com/cowseg/cowseg/column"
	"github.com/cowseg/cowseg/internal/keycodec"
	"github.com/cowseg/cowseg/internal/limits"
	"github.com/cowseg/cowseg/segment"
)

// Options configure a [Writer]. The zero value writes a full binlog.
type Options struct {
	// Mode is Full, After or Linked.
	Mode Mode
	// Segment sets the codec, the size of pages and row groups, and footer
	// metadata. Only a [SegmentWriter] builds the indexes that it asks for.
	Segment segment.Options
}

// Info describes a change file.
type Info struct {
	Size    int64 // in bytes
	Records int64 // wherever their images lie; an update with a before image is two
	// Inserted, Updated and Deleted count keys.
	Inserted, Updated, Deleted int64
	// CopiedBytes is what the writer copied to normalise NaNs and NULL slots.
	CopiedBytes int64
}

// maxGatheredBytes ends a row group early, which bounds what Write holds on to.
const maxGatheredBytes = 64 << 20

var errWriterEnded = errors.New("the change file was already finished or aborted")

// Writer writes one change file: first every after image, then every before
// image, each half in key order. In Linked mode it takes links in place of the
// images. It ends in Finish or Abort, and is for one goroutine at a time.
//
// After an error the output is not a valid file, and every
// call returns that error.
type Writer struct {
	table     *block.Schema
	schema    *block.Schema // of the rows that are stored: images or links
	groupRows int
	file      *segment.Writer
	encoder   *segment.Encoder
	err       error

	tally   tally
	lastKey []byte // the last key that Write was given in this half; nil if none

	segments       []string // that the file depends on
	segmentNumbers map[string]uint32
	wholeSegment   bool // the after images are the rows of segments[0]

	// The row group that Write is gathering.
	gathered      []*block.Block
	gatheredOps   []Op
	gatheredBytes int64
}

// NewWriter returns a writer of the changes to a table of this schema. It does
// not close out.
func NewWriter(out io.Writer, table *block.Schema, opts Options) (*Writer, error) {
	counts, err := newTally(table, opts.Mode)
	if err != nil {
		return nil, err
	}
	w := &Writer{
		table:          table,
		schema:         FileSchema(table, opts.Mode),
		groupRows:      cmp.Or(opts.Segment.RowGroupRows, segment.DefaultRowGroupRows),
		tally:          counts,
		segmentNumbers: map[string]uint32{},
	}
	if opts.Mode == Linked {
		w.schema = linkSchema
	}
	stored, err := w.schema.WithReserved(block.ChangeType)
	if err != nil {
		return nil, err
	}
	// Keys start again in the second half, so the file as a whole is not in key order.
	opts.Segment.Unordered = true
	opts.Segment.Indexes = nil
	opts.Segment.Blooms = nil
	w.encoder, err = segment.NewEncoder(stored, opts.Segment)
	if err != nil {
		return nil, err
	}
	w.file, err = segment.NewWriter(out, stored, opts.Segment)
	if err != nil {
		return nil, err
	}
	return w, nil
}

// Write adds a record for each row of b. It borrows b and ops, and keeps a share
// of b until its row group is full. Columns match by name, and a nullable one
// that b lacks is NULL. In After mode it keeps only the key of a delete.
func (w *Writer) Write(b block.View, ops []Op) error {
	switch {
	case w.err != nil:
		return w.err
	case w.tally.mode == Linked:
		return w.fail(errOnlyLinks)
	case len(ops) != b.Len():
		return w.fail(fmt.Errorf("%d ops were given for %d rows", len(ops), b.Len()))
	}
	return w.fail(w.gatherHalves(b, ops))
}

var errOnlyLinks = errors.New("a change file in linked mode holds links, not images")

// gatherHalves adds rows that may end the first half and begin the second.
func (w *Writer) gatherHalves(b block.View, ops []Op) error {
	split := 0
	for split < len(ops) && !ops[split].IsBefore() {
		split++
	}
	if err := w.gather(b.Slice(0, split), ops[:split]); err != nil {
		return err
	}
	return w.gather(b.Slice(split, len(ops)), ops[split:])
}

// gather adds rows of one half to the row group in the making.
func (w *Writer) gather(b block.View, ops []Op) error {
	if len(ops) == 0 {
		return nil
	}
	if err := w.admit(ops); err != nil {
		return err
	}
	images, err := w.images(b)
	if err != nil {
		return err
	}
	defer images.Release()
	if err := w.checkOrder(images.View()); err != nil {
		return err
	}
	for from := 0; from < len(ops); {
		to := min(len(ops), from+w.groupRows-len(w.gatheredOps))
		part := images.View().Slice(from, to)
		w.gathered = append(w.gathered, part.Share())
		w.gatheredOps = append(w.gatheredOps, ops[from:to]...)
		w.gatheredBytes += part.Size()
		if len(w.gatheredOps) == w.groupRows || w.gatheredBytes >= maxGatheredBytes {
			if err := w.writeGathered(); err != nil {
				return err
			}
		}
		from = to
	}
	return nil
}

// images returns b as the current half stores it. In After mode a delete keeps only its key,
// so b is cut down to the key and widened again with NULLs.
func (w *Writer) images(b block.View) (*block.Block, error) {
	if !keepsOnlyKeys(w.table, w.tally.mode) || !w.tally.inBefore {
		return b.Conform(w.schema)
	}
	keySchema, err := w.schema.Project(w.schema.KeyNames()...)
	if err != nil {
		return nil, err
	}
	keys, err := b.Conform(keySchema)
	if err != nil {
		return nil, err
	}
	defer keys.Release()
	return keys.View().Conform(w.schema)
}

// checkOrder checks that the keys of some images rise, from the last key written in this half.
func (w *Writer) checkOrder(images block.View) error {
	var columns []column.View
	for _, col := range w.schema.Key() {
		columns = append(columns, images.Column(col))
	}
	if columns == nil {
		return nil
	}
	var keys keycodec.Keys
	defer keys.Free()
	keys.Append(columns)
	longest := 0
	last := w.lastKey
	seen := w.lastKey != nil
	for row := range keys.Len() {
		key := keys.At(row)
		longest = max(longest, len(key))
		if seen && bytes.Compare(last, key) >= 0 {
			return fmt.Errorf("row %d is out of order: keys must rise within each half of a change file", row)
		}
		last = key
		seen = true
	}
	w.lastKey = append([]byte{}, last...) // not nil, even for an empty key
	if longest > limits.KeyBytes {        // which may be only for its escapes, so the schema is to judge
		_, err := w.schema.EncodeKeys(images)
		return err
	}
	return nil
}

// admit checks and counts ops, which must all be of one half. The first before image ends the
// row group of after images that is being gathered.
func (w *Writer) admit(ops []Op) error {
	wasInBefore := w.tally.inBefore
	if err := w.tally.add(ops); err != nil {
		return err
	}
	switch {
	case w.wholeSegment && !w.tally.inBefore:
		return errors.New("a change file whose after images are a segment can have no others")
	case wasInBefore == w.tally.inBefore:
		return nil
	}
	w.lastKey = nil
	return w.writeGathered()
}

func (w *Writer) writeGathered() error {
	if len(w.gathered) == 0 {
		return nil
	}
	defer w.dropGathered()
	parts := make([]column.View, len(w.gathered))
	return w.writeGroup(w.gatheredOps, func(col int) (*segment.Chunk, error) {
		for i, b := range w.gathered {
			parts[i] = b.View().Column(col)
		}
		return w.encoder.Encode(col, parts...)
	})
}

func (w *Writer) dropGathered() {
	for _, b := range w.gathered {
		b.Release()
	}
	w.gathered = nil
	w.gatheredOps = w.gatheredOps[:0]
	w.gatheredBytes = 0
}

// WriteChunks adds one row group, of either half, from columns that are already
// encoded. It borrows ops, asks next for each of the table's columns in turn,
// and consumes the chunks. Those of after images may be the segment's own;
// others are encoded with [FileSchema].
//
// The writer cannot see into chunks: the caller answers for their key order, and
// for the NULLs of a delete in After mode.
func (w *Writer) WriteChunks(ops []Op, next func(col int) (*segment.Chunk, error)) error {
	if w.err != nil || len(ops) == 0 {
		return w.err
	}
	if w.tally.mode == Linked {
		return w.fail(errOnlyLinks)
	}
	if err := w.admit(ops); err != nil {
		return w.fail(err)
	}
	if err := w.writeGathered(); err != nil {
		return w.fail(err)
	}
	return w.fail(w.writeGroup(ops, next))
}

func (w *Writer) writeGroup(ops []Op, next func(col int) (*segment.Chunk, error)) error {
	return w.file.WriteChunks(len(ops), nil, func(col int) (*segment.Chunk, error) {
		if col < w.schema.Len() {
			return next(col)
		}
		return encodeOps(w.encoder, col, ops)
	})
}

// Finish writes what is left and the footer. In Full and Linked mode it fails unless
// there are as many before images of updates as after images.
func (w *Writer) Finish() (Info, error) {
	if w.err != nil {
		return Info{}, w.err
	}
	before := w.tally.counts[UpdateBefore]
	after := w.tally.counts[UpdateAfter]
	if w.tally.mode.HasBeforeImages() && before != after {
		return Info{}, w.fail(fmt.Errorf("the updates have %d after images but %d before images", after, before))
	}
	if err := w.writeGathered(); err != nil {
		return Info{}, w.fail(err)
	}
	s := w.summary()
	info, err := s.finish(w.file)
	if err != nil {
		return Info{}, w.fail(err)
	}
	w.err = errWriterEnded
	return s.info(info), nil
}

func (w *Writer) summary() summary {
	s := w.tally.summary(allImages)
	s.Segments = w.segments
	s.WholeSegment = w.wholeSegment
	if s.Mode == Linked {
		s.Holds = linksOnly
		s.Schema = w.table
	} else if w.wholeSegment {
		s.Holds = beforeImages
	}
	return s
}

// Abort releases what the writer holds, and leaves the output for the caller to
// discard. It does nothing after Finish, so it can always be deferred.
func (w *Writer) Abort() { _ = w.fail(errWriterEnded) }

// fail returns err. If err is the writer's first error, it also ends the writer.
func (w *Writer) fail(err error) error {
	if err != nil && w.err == nil {
		w.err = err
		w.dropGathered()
		w.file.Abort()
	}
	return err
}
