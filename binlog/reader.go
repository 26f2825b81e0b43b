package binlog

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"

	"github.com/cowseg/cowseg/block"
	"github.com/cowseg/cowseg/segment"
	"github.com/cowseg/cowseg/storage"
)

// DefaultBatchRows is the most records in a batch, unless an option says otherwise.
const DefaultBatchRows = 8192

const defaultBatchBytes = 32 << 20

// File names a change file. Size and Records, unless zero, are what its writer
// reported: a file that differs is not the one meant, and counts as corrupt. Size
// is that of the named file alone, and Records counts those in segments too.
type File struct {
	Name          string
	Size, Records int64
	// Dropped, unless nil, says that the file is a segment, and its records the deletes of its rows.
	Dropped *Dropped `json:",omitempty"`
}

// Batch is a run of records. It is never empty, and never ends between the two
// images of an update. Whoever receives it owns it, and releases Block.
type Batch struct {
	Block *block.Block
	Ops   []Op // one for each row of Block
}

// Release releases the batch's Block. With it, [block.Borrow] serves an iterator of batches.
func (b Batch) Release() { b.Block.Release() }

// Place is a point between two records of a file, as the number of after images
// and of before images that come ahead of it. The zero Place is the start.
type Place struct{ After, Before uint32 }

// Advance returns the place that follows these records, given the one ahead of them.
func (p Place) Advance(ops []Op) Place {
	before := uint32(0)
	for _, op := range ops {
		if op.IsBefore() {
			before++
		}
	}
	return Place{After: p.After + uint32(len(ops)) - before, Before: p.Before + before}
}

// Reader reads one change file, wherever its images lie. It is safe for concurrent use.
type Reader struct {
	name     string
	file     *segment.Reader
	summary  *summary
	schema   *block.Schema
	segments *segments
	// In a dropped segment, live is the rows that are records and hidden is the others.
	live, hidden segment.RowSet
}

// Open opens a change file and reads its footer. The segments that it depends on are opened when
// a scan needs them. The caller closes the Reader; after an error nothing is left open. Every
// error, of Open and of the Reader's scans, is a [*FileError].
func Open(ctx context.Context, files storage.Files, f File) (*Reader, error) {
	return OpenWith(ctx, files, f, SegmentOptions{})
}

// OpenWith is [Open] with a say in how the segments that the file depends on are read.
func OpenWith(ctx context.Context, files storage.Files, f File, opts SegmentOptions) (*Reader, error) {
	r := &Reader{name: f.Name, segments: new(newSegments(files, opts))}
	source, err := files.Open(ctx, f.Name)
	if err == nil {
		r.file, err = segment.Open(ctx, f.Name, source)
	}
	if err != nil {
		return nil, r.wrap(foreignIsDamaged(err))
	}
	if err := r.describe(f); err != nil {
		_ = r.Close() // it was only read
		return nil, r.wrap(err)
	}
	return r, nil
}

// describe takes the summary and the schema from the footer, and checks that this is the file
// wanted.
func (r *Reader) describe(want File) error {
	if want.Dropped != nil {
		return r.describeDropped(want)
	}
	s, err := readSummary(r.file)
	if err != nil {
		return err
	}
	r.summary = &s
	if err := r.checkIs(want); err != nil {
		return err
	}
	if r.summary.Holds == afterImages && r.summary.beforeImages() > 0 {
		return damaged("it is a segment, and the before images of its updates are in another file")
	}
	r.schema, err = r.summary.imageSchema(r.file.Schema())
	return err
}

func (r *Reader) checkIs(want File) error {
	got := r.Info()
	size := cmp.Or(want.Size, got.Size)
	records := cmp.Or(want.Records, got.Records)
	if size != got.Size || records != got.Records {
		return damaged("it has %d records in %d bytes, but %d in %d were written", got.Records, got.Size, records, size)
	}
	return nil
}

func (r *Reader) wrap(err error) error { return inChangeFile(r.name, err) }

// Schema returns the schema of the file's images: [FileSchema] of the table's,
// as that was when the file was written.
func (r *Reader) Schema() *block.Schema { return r.schema }

// Mode returns Full, After or Linked.
func (r *Reader) Mode() Mode { return r.summary.Mode }

// Info returns the file's size and counts.
func (r *Reader) Info() Info { return r.summary.info(r.file.Info()) }

// Segments returns the names of the other files that hold images of this one. They must be kept
// for as long as it is to be read.
func (r *Reader) Segments() []string { return slices.Clone(r.summary.Segments) }

// Close closes the file. Its scans must have ended; their batches stay valid.
func (r *Reader) Close() error {
	r.segments.close()
	return r.file.Close()
}

// ScanOptions say what to read of a change file. The zero value reads all of it.
type ScanOptions struct {
	// Schema is that of the batches; nil means the file's. It may be any later version of
	// that: a column that was added since is NULL, and an evolved schema's are found by id and widened.
	Schema *block.Schema
	// From is where to start: [Place.Advance] of the records read so far.
	From Place
	// AfterOnly leaves out the before images, deletes too, and does not read them.
	AfterOnly bool
	// BatchRows is the most records in a batch, though an update always fits.
	BatchRows int
	// BatchBytes is about the most that the after images of a batch take in memory, and likewise
	// its before images, though a record always fits. It is 32 MiB by default.
	BatchBytes int64
}

// Scan yields the file's records in key order, a before image just ahead of its after image.
// The caller owns each batch. An error is the last thing yielded, and the records yielded
// before it are valid.
func (r *Reader) Scan(ctx context.Context, opts ScanOptions) iter.Seq2[Batch, error] {
	return func(yield func(Batch, error) bool) {
		if err := r.scan(ctx, opts, func(b Batch) bool { return yield(b, nil) }); err != nil {
			yield(Batch{}, r.wrap(err))
		}
	}
}

// Scan opens a change file, yields what [Reader.Scan] does, and closes the file however the loop
// ends. The caller owns each batch, and an error is the last thing yielded. Any number of scans may
// run at once.
func Scan(ctx context.Context, files storage.Files, f File, opts ScanOptions) iter.Seq2[Batch, error] {
	return func(yield func(Batch, error) bool) {
		r, err := Open(ctx, files, f)
		if err != nil {
			yield(Batch{}, err)
			return
		}
		defer r.Close()
		r.Scan(ctx, opts)(yield)
	}
}

var errNegativeOption = errors.New("an option is negative")

func (r *Reader) scan(ctx context.Context, opts ScanOptions, emit func(Batch) bool) error {
	halves := r.summary.halves()
	after := halves[0]
	before := halves[1]
	switch {
	case opts.BatchRows < 0 || opts.BatchBytes < 0:
		return errNegativeOption
	case int(opts.From.After) > after.len() || int(opts.From.Before) > before.len():
		return fmt.Errorf("the place %+v is past the end of its %d after and %d before images", opts.From, after.len(), before.len())
	}
	after.from += opts.From.After
	before.from += opts.From.Before

	want := cmp.Or(opts.Schema, r.schema)
	// Without a key a file has only one half, and a dropped segment has only the second.
	alone := after
	merging := !opts.AfterOnly && before.len() > 0
	if merging && (len(r.schema.Key()) == 0 || r.summary.Holds == droppedRows) {
		alone = before
		merging = false
	}
	columns, err := columnsToRead(r.schema, want, merging)
	if err != nil {
		return err
	}
	read := halfRead{columns: columns, batchRows: cmp.Or(opts.BatchRows, DefaultBatchRows), batchBytes: opts.BatchBytes}
	if merging {
		return r.interleave(want, r.scanHalf(ctx, after, read), r.scanHalf(ctx, before, read), read.batchRows, emit)
	}

	// There is only one half to yield, and it is in order as stored.
	for b, err := range r.scanHalf(ctx, alone, read) {
		if err != nil {
			return err
		}
		images, err := b.Block.View().Evolve(want)
		b.Block.Release()
		if err != nil || !emit(Batch{Block: images, Ops: b.Ops}) {
			return err
		}
	}
	return nil
}

// columnsToRead returns the columns of want that a file of this schema has, and its key too if
// withKey. Evolve fills in the others.
func columnsToRead(file, want *block.Schema, withKey bool) (*block.Schema, error) {
	var names []string
	for i := range want.Len() {
		if at := file.Locate(want.Field(i)); at >= 0 {
			names = append(names, file.Field(at).Name)
		}
	}
	for _, name := range file.KeyNames() {
		if withKey && !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	if len(names) == 0 {
		names = file.Names()[:1] // only to count the rows
	}
	return file.Project(names...)
}
