package binlog

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"iter"

	"github.com/cowseg/cowseg/block"
	"github.com/cowseg/cowseg/column"
	"github.com/cowseg/cowseg/internal/mergeheap"
	"github.com/cowseg/cowseg/storage"
)

// DefaultNetMemory is what [Net] may use, unless an option says otherwise.
const DefaultNetMemory = 128 << 20

// NetOptions adjust [Net]. The zero value works.
type NetOptions struct {
	// Columns are those of the batches; nil means all. Rows are compared on all
	// columns, whatever it says.
	Columns []string
	// AfterKey, unless nil, leaves out the keys up to and including this encoded
	// one. It is how a reader resumes: see [NetBatch.Keys].
	AfterKey []byte
	// BatchRows is the most records in a batch, though an update always fits.
	BatchRows int
	// Memory is about the most bytes that Net holds in keys and rows. With many
	// large files, less of it means decoding the same pages more often.
	Memory int64
	// Segments says how to read the segments that the files depend on.
	Segments SegmentOptions
}

// NetBatch is a run of net changes.
type NetBatch struct {
	Batch
	// Keys has the encoded key of each record, which is never nil.
	Keys [][]byte
	// Files has, for each record, the index of the last file that changed its key.
	Files []int
	// Last promises that no batch follows. It may be false on the final batch, when the keys after
	// it turn out to have no net change.
	Last bool
}

// Net yields the net change that a run of change files makes to each key, in key
// order: an insert, a delete or an update, or nothing if the row ends as it began
// or was absent at both ends. Rows are compared as they are stored, so NaN equals
// NaN and -0.0 differs from 0.0.
//
// The files are in Full or Linked mode and in commit order; those of one commit
// share no key, so their own order is free. table has a key, and is the newest of their
// schemas: a column that an older file lacks is NULL there. If table has evolved, older
// files are read by id and widened, and all keys are in table's encoding.
//
// Net merges the keys alone, and then reads only the first before image and the
// last after image of each. Its memory does not grow with their number, and it
// keeps at most about a hundred change files open.
//
// The caller owns each batch. An error is the last thing yielded, and the records yielded
// before it are valid. An error that a file caused is a [*FileError].
func Net(ctx context.Context, store storage.Files, files []File, table *block.Schema, opts NetOptions) iter.Seq2[NetBatch, error] {
	return func(yield func(NetBatch, error) bool) {
		n, err := newNetting(store, files, table, opts)
		if err == nil {
			defer n.close()
			n.yield = func(b NetBatch) bool { return yield(b, nil) }
			err = n.run(ctx)
		}
		if err != nil && !errors.Is(err, errStopped) {
			yield(NetBatch{}, err)
		}
	}
}

var errStopped = errors.New("the consumer stopped")

// netting is one run of Net. It works in rounds: plan merges keys until their
// rows would fill the memory, and deliver reads and emits those rows.
type netting struct {
	table, output *block.Schema
	opts          NetOptions
	yield         func(NetBatch) bool
	inputs        *inputs
	cursors       []*cursor       // by rank
	heap          *mergeheap.Heap // of the cursors that are at a key, by rank too
}

// A change is the net effect on one key, before its rows are read.
type change struct {
	key           []byte
	before, after image // either may be absent, but not both
	lastFile      int32
}

// An image is a record of one of the files.
type image struct {
	file int32 // negative if there is no such image
	row  uint32
	size int64 // in memory, with all its columns
}

func (i image) exists() bool { return i.file >= 0 }

const (
	// changeBytes is about what the bookkeeping of one change takes.
	changeBytes = 128
	// changesPerFile bounds a round where memory does not: it is enough to use
	// most of each page that is decoded, and a short round stays in the cache.
	changesPerFile = 16 << 10
	// A round's keys are copied into slabs, each twice the size of the last within these bounds.
	minKeySlab = 256
	maxKeySlab = 64 << 10
	// The keys in the cursors' windows get a quarter of the memory and the rows of a round a third,
	// since they are copied once as they are read. The rest is for the batches that are yielded.
	windowMemoryDivisor = 4
	roundMemoryDivisor  = 3
	batchMemoryDivisor  = 16
	// Batches are not cut smaller than this, which would cost more than it saves.
	minBatchBytes = 64 << 10
)

func newNetting(store storage.Files, files []File, table *block.Schema, opts NetOptions) (*netting, error) {
	switch {
	case len(table.Key()) == 0:
		return nil, errors.New("a table without a key has nothing to net its changes by")
	case opts.BatchRows < 0 || opts.Memory < 0:
		return nil, errNegativeOption
	}
	opts.BatchRows = cmp.Or(opts.BatchRows, DefaultBatchRows)
	opts.Memory = cmp.Or(opts.Memory, DefaultNetMemory)
	n := &netting{table: table, output: table, opts: opts}
	if opts.Columns != nil {
		var err error
		n.output, err = table.Project(opts.Columns...)
		if err != nil {
			return nil, err
		}
	}
	var err error
	n.inputs, err = newInputs(store, files, table, opts.Memory/windowMemoryDivisor, opts.Segments)
	return n, err
}

func (n *netting) close() { n.inputs.close() }

func (n *netting) run(ctx context.Context) error {
	cursors, err := n.inputs.start(ctx, n.opts.AfterKey)
	if err != nil {
		return err
	}
	n.cursors = cursors
	n.heap = mergeheap.New(len(cursors))
	for rank, c := range cursors {
		if !c.spent() {
			n.heap.Push(rank, c.key())
		}
	}
	var round []change
	for n.heap.Len() > 0 {
		// What was planned before a fault is delivered ahead of the fault.
		var fault error
		round, fault = n.plan(ctx, round[:0])
		last := fault == nil && n.heap.Len() == 0
		if err := n.deliver(ctx, round, last); err != nil {
			return err
		}
		if fault != nil {
			return fault
		}
		n.inputs.closeSpent()
	}
	return nil
}

// plan appends the changes of the next keys to round. Those that it appended are valid even if
// it returns an error.
//
// It reads keys alone, because the half that a record is in tells enough: a key existed at the
// start if its first record is a before image, and exists at the end if its last is an after
// image.
func (n *netting) plan(ctx context.Context, round []change) ([]change, error) {
	var slab []byte // holds the round's keys; never reused, since the batches keep them
	budget := n.opts.Memory / roundMemoryDivisor
	for n.heap.Len() > 0 && budget >= 0 && len(round) < changesPerFile*len(n.inputs.files) {
		// Copy the key, since a cursor frees its window when it moves past it.
		first := n.cursors[n.heap.Top()]
		if size := len(first.key()); slab == nil || size > cap(slab)-len(slab) {
			slab = make([]byte, 0, max(size, min(2*cap(slab), maxKeySlab), minKeySlab))
		}
		at := len(slab)
		slab = append(slab, first.key()...)
		c := change{key: slab[at:len(slab):len(slab)], before: image{file: -1}}
		if first.isBefore() {
			c.before = first.image()
		}

		// The heap gives the key's records from oldest to newest, so the last one decides.
		paired := false // the record before this one was the before image of its update
		for more := true; more; more = n.heap.TopIs(c.key) {
			cur := n.cursors[n.heap.Top()]
			if cur.checksPairs {
				if err := n.checkPair(ctx, cur, paired); err != nil {
					return round, err
				}
				paired = cur.op() == UpdateBefore
			}
			c.after = cur.image()
			c.lastFile = c.after.file
			if cur.isBefore() {
				c.after = image{file: -1}
			}
			if err := n.inputs.advance(ctx, cur); err != nil {
				return round, err
			}
			if cur.spent() {
				n.heap.Pop()
			} else {
				n.heap.ReplaceTop(cur.key())
			}
		}
		if !c.before.exists() && !c.after.exists() { // inserted, and deleted again
			slab = slab[:at]
			continue
		}
		round = append(round, c)
		budget -= changeBytes + int64(len(c.key)) + c.before.size + c.after.size
	}
	return round, nil
}

// checkPair checks that an image of an update, which cur is at, has its other image. A link
// into a wrong segment would otherwise pass for a delete and an insert. paired says that the
// before image has just been checked.
func (n *netting) checkPair(ctx context.Context, cur *cursor, paired bool) error {
	after := n.cursors[cur.rank|1]
	switch cur.op() {
	case UpdateBefore:
		if !after.spent() && after.op() == UpdateAfter && bytes.Equal(after.key(), cur.key()) {
			return nil
		}
	case UpdateAfter:
		if paired {
			return nil
		}
	default:
		return nil
	}
	before := n.cursors[cur.rank&^1]
	return n.inputs.withReader(ctx, int(cur.rank/2), func(r *Reader) error {
		if before.spent() {
			return errUnpaired
		}
		return r.blameRecord(ctx, before.image().row, errUnpaired)
	})
}

// deliver reads the rows of a round and emits the changes that made a difference.
func (n *netting) deliver(ctx context.Context, round []change, last bool) error {
	if len(round) == 0 {
		return nil
	}
	// Whether an update changed anything is judged on all columns, so a round that has one reads
	// them all. Change i has its images at 2i and 2i+1.
	schema := n.output
	images := make([]image, 0, 2*len(round))
	for _, c := range round {
		if c.before.exists() && c.after.exists() {
			schema = n.table
		}
		images = append(images, c.before, c.after)
	}
	rows, at, err := n.inputs.fetch(ctx, images, schema)
	if errors.Is(err, column.ErrLimit) && len(round) > 1 {
		// The memory allows more than one block can hold.
		if err := n.deliver(ctx, round[:len(round)/2], false); err != nil {
			return err
		}
		return n.deliver(ctx, round[len(round)/2:], last)
	}
	if err != nil {
		return err
	}
	defer rows.Release()

	var updates []rowPair
	for i, c := range round {
		if c.before.exists() && c.after.exists() {
			updates = append(updates, rowPair{at[2*i], at[2*i+1]})
		}
	}
	unchanged := sameRows(rows.View(), updates)

	// List the records to emit. unchanged is in the order of round, so only its head can match.
	// picks overwrites at, which is safe: a change reads two entries and then writes at most two.
	var out NetBatch
	picks := at[:0]
	out.Ops = make([]Op, 0, rows.Len())
	out.Keys = make([][]byte, 0, rows.Len())
	out.Files = make([]int, 0, rows.Len())
	sizes := make([]int64, 0, rows.Len())
	add := func(c change, op Op, row uint32) {
		size := c.after.size
		if op.IsBefore() {
			size = c.before.size
		}
		sizes = append(sizes, size)
		picks = append(picks, row)
		out.Ops = append(out.Ops, op)
		out.Keys = append(out.Keys, c.key)
		out.Files = append(out.Files, int(c.lastFile))
	}
	for i, c := range round {
		pair := rowPair{at[2*i], at[2*i+1]}
		switch {
		case !c.before.exists():
			add(c, Insert, pair.right)
		case !c.after.exists():
			add(c, Delete, pair.left)
		case len(unchanged) > 0 && unchanged[0] == pair:
			unchanged = unchanged[1:]
		default:
			add(c, UpdateBefore, pair.left)
			add(c, UpdateAfter, pair.right)
		}
	}
	out.Last = last
	return n.emit(rows.View(), picks, sizes, out)
}

// emit yields the records of all in batches. all has no block yet: the image of its record i
// is row picks[i] of rows, and takes sizes[i] bytes.
func (n *netting) emit(rows block.View, picks []uint32, sizes []int64, all NetBatch) error {
	projected, err := rows.Conform(n.output)
	if err != nil {
		return err
	}
	defer projected.Release()
	for from := 0; from < len(picks); {
		records := min(n.opts.BatchRows, len(picks)-from)
		records = leadingWithin(sizes[from:from+records], max(n.opts.Memory/batchMemoryDivisor, minBatchBytes))
		to := from + wholeUpdates(all.Ops[from:], records)
		b, err := block.Take(projected.View(), picks[from:to])
		if err != nil {
			return err
		}
		batch := NetBatch{
			Batch: Batch{Block: b, Ops: all.Ops[from:to:to]},
			Keys:  all.Keys[from:to:to],
			Files: all.Files[from:to:to],
			Last:  all.Last && to == len(picks),
		}
		if !n.yield(batch) {
			return errStopped
		}
		from = to
	}
	return nil
}
