package flush

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/cowseg/cowseg/binlog"
	"github.com/cowseg/cowseg/block"
	"github.com/cowseg/cowseg/flush/internal/sched"
	"github.com/cowseg/cowseg/segment"
	"github.com/cowseg/cowseg/storage"
)

// A Deletion names rows of one segment by their numbers, so it needs no key. A scan with
// [segment.ScanOptions.RowNumbers] finds them.
type Deletion struct {
	// Segment is as the version has it on which the deletion will be committed.
	Segment Segment
	// Rows are to be hidden. Those that Segment.Deleted has already are passed over.
	Rows segment.RowSet
	// Whole stands for all rows, in the place of Rows. The segment is then not read, and is its
	// own change file: see [Change.Dropped].
	Whole bool
}

// DeleteOptions say where [Pool.Delete] reads and writes. Cache, Store, Name and Schema are required.
type DeleteOptions struct {
	// Cache opens the segments, and must read from Store.
	Cache *segment.Cache
	Store storage.Files
	// Name returns the name of the nth change file. No name may ever have been used before.
	// It may be called concurrently.
	Name func(n int) string
	// Schema and Binlog are the table's.
	Schema *block.Schema
	Binlog binlog.Mode
	// Change says how to write change files.
	Change segment.Options
	// Memory is about the most bytes to hold at once. It is never more than a quarter of the
	// pool's budget, nor than 256 MiB, which is what 0 gives.
	Memory int64
}

// Delete hides rows of segments, and logs a delete for each. The Result has the new Bitmaps, the count
// Deleted and, unless the binlog is Off, a Change for each segment that loses a row. [Result.Apply]
// commits it alone, and [Result.With] together with a load. The caller removes the change files if it
// does not commit them, but for those that are Dropped, which are the segments themselves.
//
// The Result holds only for a version in which the deleted rows are all still live. Delete knows
// nothing of keys, and writes no tombstone. In a table with a sequence column an older tombstone of a
// deleted key counts again, unless a merge has dropped it first: see [Uncovers].
//
// Delete borrows deletions, which name each segment once at most, and is safe for concurrent use. It
// encodes on the pool's workers, and waits for its memory in turn with the loads. After an error it has
// removed its files, or says which it could not.
func (p *Pool) Delete(ctx context.Context, deletions []Deletion, o DeleteOptions) (Result, error) {
	if err := p.checkDelete(deletions, o); err != nil {
		return Result{}, err
	}
	res := Result{Bitmaps: make(map[string]segment.RowSet, len(deletions))}
	var unwritten []deleteFile
	for _, d := range deletions {
		s := d.Segment
		if d.Whole {
			d.Rows = segment.FirstRows(uint32(s.Rows))
		}
		rows := d.Rows.Without(s.Deleted)
		if rows.Len() == 0 {
			continue
		}
		res.Bitmaps[s.Name] = s.Deleted.Union(rows)
		res.Deleted += int64(rows.Len())
		change := Change{Tablet: s.Tablet, Records: int64(rows.Len()), MinKey: s.MinKey, MaxKey: s.MaxKey}
		switch {
		case o.Binlog == binlog.Off:
			continue
		case d.Whole:
			change.Name = s.Name
			change.Size = s.Size
			change.Segments = []string{s.Name}
			change.Dropped = &binlog.Dropped{Mode: o.Binlog, Hidden: s.Deleted}
		default:
			unwritten = append(unwritten, deleteFile{segment: s, rows: rows, change: len(res.Changes)})
		}
		res.Changes = append(res.Changes, change)
	}
	if len(unwritten) == 0 {
		return res, nil
	}
	if err := sched.Guard(func() error { return p.writeDeletes(ctx, unwritten, res.Changes, o) }); err != nil {
		return Result{}, err
	}
	return res, nil
}

func (p *Pool) checkDelete(deletions []Deletion, o DeleteOptions) error {
	switch {
	case o.Cache == nil || o.Store == nil || o.Name == nil || o.Schema == nil:
		return errors.New("a delete needs the options Cache, Store, Name and Schema")
	case o.Memory < 0:
		return errors.New("the memory of a delete cannot be negative")
	}
	if _, err := o.Binlog.MarshalText(); err != nil {
		return err
	}
	seen := make(map[string]bool, len(deletions))
	for _, d := range deletions {
		s := d.Segment
		switch {
		case seen[s.Name]:
			return fmt.Errorf("a delete was given %s twice", s.Name)
		case s.Rows < 0 || s.Rows > math.MaxUint32:
			return fmt.Errorf("%s cannot have %d rows", s.Name, s.Rows)
		case !d.Whole && d.Rows.Without(segment.FirstRows(uint32(s.Rows))).Len() > 0:
			return fmt.Errorf("a delete names a row beyond the %d of %s", s.Rows, s.Name)
		}
		seen[s.Name] = true
	}
	return p.checkOpen()
}

// With returns the Result of one commit that has both the load res and deleted, a Result of
// [Pool.Delete]. That must have been given the segments as [Result.Apply] of res leaves them, and none
// of the load's own. The deletes come first among the Changes. With changes neither Result.
func (res Result) With(deleted Result) Result {
	both := res.clone()
	both.Changes = slices.Concat(deleted.Changes, res.Changes)
	if both.Bitmaps == nil {
		both.Bitmaps = make(map[string]segment.RowSet, len(deleted.Bitmaps))
	}
	maps.Copy(both.Bitmaps, deleted.Bitmaps)
	both.Deleted += deleted.Deleted
	return both
}
