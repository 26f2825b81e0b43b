package flush

import (
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"slices"

	"github.com/cowseg/cowseg/binlog"
	"github.com/cowseg/cowseg/block"
	"github.com/cowseg/cowseg/flush/internal/loadfiles"
	"github.com/cowseg/cowseg/flush/internal/sched"
	"github.com/cowseg/cowseg/internal/parallel"
	"github.com/cowseg/cowseg/segment"
)

// A deleteFile is the change file of the rows that one segment loses. They are in key order as they
// lie there, so nothing is sorted or merged.
type deleteFile struct {
	segment Segment
	rows    segment.RowSet
	change  int // its place in the Result
}

const (
	// deleteFilesAtOnce lets some files be encoded while others wait for a sync.
	deleteFilesAtOnce = 4
	// A batch of rows is held three times over: as the pages read, decoded, and encoded again.
	deleteBatchCopies = 3
)

// A deleteWriter writes the change files of one call of Pool.Delete.
type deleteWriter struct {
	DeleteOptions
	lane    *sched.Lane
	account *sched.Account
	files   *loadfiles.Files
	memory  int64 // for each file
	atOnce  int
}

// writeDeletes makes the files durable and completes their changes, or leaves no file.
func (p *Pool) writeDeletes(ctx context.Context, files []deleteFile, changes []Change, o DeleteOptions) error {
	memory := min(p.memory.Size()/mergeBudgetDivisor, maxMergeMemory)
	if o.Memory > 0 {
		memory = min(memory, o.Memory)
	}
	meter := p.meter.Child()
	w := &deleteWriter{DeleteOptions: o, lane: p.workers.NewLane(), atOnce: min(len(files), deleteFilesAtOnce)}
	w.memory = max(memory/int64(w.atOnce), 1)
	w.account = p.memory.Open(meter, func() int64 { return 0 }) // it has no idle memory to shed
	defer w.account.Close()
	name := func(_ loadfiles.Kind, n int) string { return o.Name(n) }
	w.files = loadfiles.New(loadfiles.Options{Store: o.Store, Name: name, Meter: meter, Account: w.account})

	err := parallel.Each(ctx, len(files), w.atOnce, func(ctx context.Context, i int) error {
		return sched.Guard(func() error { return w.write(ctx, files[i], &changes[files[i].change]) })
	})
	if err != nil {
		return errors.Join(err, w.files.RemoveIf(ctx, func(string) bool { return true }))
	}
	return nil
}

func (w *deleteWriter) write(ctx context.Context, f deleteFile, change *Change) error {
	memory, err := w.reserve(ctx)
	if err != nil {
		return err
	}
	defer w.account.NewRoom(sched.RoomSize{Held: memory, Fixed: memory}).Close()
	change.Name = w.files.NextName(loadfiles.Change)
	return w.lane.Run(ctx, 0, func(t *sched.Task) error {
		return w.files.Write(t, change.Name, func(out io.Writer) error {
			file, err := binlog.NewWriter(out, w.Schema, binlog.Options{Mode: w.Binlog, Segment: w.Change})
			if err != nil {
				return err
			}
			defer file.Abort()
			if w.Binlog == binlog.Linked {
				err = linkDeletes(t.Context(), file, f)
			} else {
				err = w.copyDeletes(t, file, f, max(memory/deleteBatchCopies, 1))
			}
			if err != nil {
				return err
			}
			info, err := file.Finish()
			change.Size = info.Size
			change.Segments = file.Segments()
			return err
		})
	})
}

// reserve reserves the memory of one file, and returns how much that is. A budget that does not tell
// its size shows it only by refusing.
func (w *deleteWriter) reserve(ctx context.Context) (int64, error) {
	for memory := w.memory; ; memory /= 2 {
		err := w.account.Reserve(ctx, memory)
		if err == nil || ctx.Err() != nil || memory <= minMergeMemory {
			return memory, err
		}
	}
}

// linkDeletes writes a link to each row of f, and reads none of them.
func linkDeletes(ctx context.Context, file *binlog.Writer, f deleteFile) error {
	deletes := slices.Repeat([]binlog.Op{binlog.Delete}, min(f.rows.Len(), binlog.DefaultBatchRows))
	links := make([]binlog.Link, 0, len(deletes))
	for row := range f.rows.All() {
		links = append(links, binlog.Link{Segment: f.segment.Name, Row: row})
		if len(links) < len(deletes) {
			continue
		}
		if err := errors.Join(ctx.Err(), file.WriteLinks(deletes, links)); err != nil {
			return err
		}
		links = links[:0]
	}
	return file.WriteLinks(deletes[:len(links)], links)
}

// copyDeletes writes the rows of f, or in After mode their keys, with a row group for each batch.
func (w *deleteWriter) copyDeletes(t *sched.Task, file *binlog.Writer, f deleteFile, batchBytes int64) error {
	images := binlog.FileSchema(w.Schema, w.Binlog)
	encoder, err := segment.NewEncoder(images, w.Change)
	if err != nil {
		return err
	}
	next, stop := iter.Pull2(w.readImages(t.Context(), f, images, batchBytes))
	defer stop()
	for {
		// The task gives up its worker while it reads.
		var b *block.Block
		err := t.Wait(func() (err error) {
			b, err, _ = next()
			return err
		})
		if err != nil || b == nil {
			b.Release() // the task may have been cancelled only afterwards
			return err
		}
		err = file.WriteChunks(slices.Repeat([]binlog.Op{binlog.Delete}, b.Len()), func(col int) (*segment.Chunk, error) {
			return encoder.Encode(col, b.View().Column(col))
		})
		b.Release()
		if err != nil {
			return err
		}
	}
}

// readImages yields the before images of the rows of f, in the schema images.
func (w *deleteWriter) readImages(ctx context.Context, f deleteFile, images *block.Schema, batchBytes int64) iter.Seq2[*block.Block, error] {
	return func(yield func(*block.Block, error) bool) {
		r, err := w.Cache.Open(ctx, f.segment.Name)
		if err != nil {
			yield(nil, err)
			return
		}
		defer r.Close()
		if rows := r.Info().Rows; rows != f.segment.Rows {
			yield(nil, fmt.Errorf("%w: %s has %d rows, but %d were written", segment.ErrCorrupt, f.segment.Name, rows, f.segment.Rows))
			return
		}
		opts := segment.ScanOptions{
			Schema: w.Schema, Deleted: segment.FirstRows(uint32(f.segment.Rows)).Without(f.rows),
			BatchRows: segment.DefaultRowGroupRows, BatchBytes: batchBytes,
		}
		if w.Binlog == binlog.After {
			opts.Columns = w.Schema.KeyNames() // which is all of them, in a table without a key
		}
		for b, err := range r.Scan(ctx, opts) {
			if err != nil {
				yield(nil, err)
				return
			}
			whole, err := b.View().Conform(images)
			b.Release()
			if !yield(whole, err) || err != nil {
				return
			}
		}
	}
}
