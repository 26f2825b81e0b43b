package table

import (
	"bytes"
	"context"
	"errors"
	"iter"
	"maps"
	"math"
	"slices"

	"github.com/cowseg/cowseg/block"
	"github.com/cowseg/cowseg/column"
	"github.com/cowseg/cowseg/flush"
	"github.com/cowseg/cowseg/internal/parallel"
	"github.com/cowseg/cowseg/segment"
	"github.com/cowseg/cowseg/table/internal/rowdiff"
	"github.com/cowseg/cowseg/table/internal/versions"
)

// A restoreSender loads what a version has and the table lacks.
//
// With a key, that is each row and tombstone which no longer lies where it did. The load finds out which
// of those rows are unchanged. If a later commit hides or moves more, they go into a further load. A
// version has one row or one tombstone that counts for a key, so no two of these loads share a key.
//
// Without a key there is one load, of the rows that have no equal in the table. It holds for as long as
// the rows that were paired stay where they are.
type restoreSender struct {
	*restore
	def   versions.Definition // of the table, for all the loads
	loads []*restoreLoad

	sentRows       rowsByPath      // of the version to be restored
	sentTombstones map[string]bool // by the paths of its segments
	paired         rowsByPath      // of the table, if it has no key; nil until they are found
}

type restoreLoad struct {
	writer *flush.Writer
	result flush.Result
	basis  int64 // the version on which result can be committed
}

func newRestoreSender(r *restore, v *versions.Version) *restoreSender {
	return &restoreSender{restore: r, def: v.Def, sentRows: rowsByPath{}, sentTombstones: map[string]bool{}}
}

// canFollow reports whether the loads can be carried over to v.
func (s *restoreSender) canFollow(ctx context.Context, v *versions.Version) (bool, error) {
	if !v.Def.Schema.Identical(s.def.Schema) || v.Def.Binlog != s.def.Binlog {
		return false, nil
	}
	if s.paired == nil {
		return true, nil
	}
	live, err := s.table.liveRows(ctx, v)
	if err != nil {
		return false, err
	}
	for path, rows := range s.paired {
		if rows.Without(live[path]).Len() > 0 {
			return false, nil
		}
	}
	return true, nil
}

// resultOn returns the sum of the loads on v. Its Kept has every row of v that is to stay. After an error
// the sender can only be closed.
func (s *restoreSender) resultOn(ctx context.Context, v *versions.Version) (flush.Result, error) {
	history, err := s.table.versions.History(ctx, v)
	if err != nil {
		return flush.Result{}, err
	}
	kept := maps.Clone(s.paired)
	if kept == nil {
		kept, err = s.sendMissing(ctx, v, history)
		if err != nil {
			return flush.Result{}, err
		}
	}
	sum := flush.Result{Bitmaps: rowsByPath{}, Kept: kept}
	for _, l := range s.loads {
		if l.basis != v.Number() {
			l.result, err = l.writer.Rebase(ctx, history)
			if err != nil {
				return flush.Result{}, err
			}
			l.basis = v.Number()
		}
		addDisjoint(&sum, l.result)
	}
	return sum, nil
}

// sendMissing makes a load of whatever v lacks and no earlier load has. It returns the rows of v that
// stay although no load has them.
func (s *restoreSender) sendMissing(ctx context.Context, v *versions.Version, history flush.History) (kept rowsByPath, _ error) {
	liveThen, err := s.table.liveRows(ctx, s.then)
	if err != nil {
		return nil, err
	}
	liveNow, err := s.table.liveRows(ctx, v)
	if err != nil {
		return nil, err
	}
	kept = rowsByPath{}
	missing := rowsByPath{}
	for path, rows := range liveThen {
		unsent := rows.Without(s.sentRows[path])
		missing[path] = unsent.Without(liveNow[path])
		kept[path] = unsent.Without(missing[path])
	}
	if !v.Keyed() {
		if err := s.pairByValue(ctx, v, liveNow, kept, missing); err != nil {
			return nil, err
		}
		s.paired = maps.Clone(kept)
	}

	var sources []*versions.Segment
	lacksTombstones := func(seg *versions.Segment) bool {
		return seg.Tombstones > 0 && v.Segment(seg.Path) == nil && !s.sentTombstones[seg.Path]
	}
	// A tablet at a time, so that the load has few memtables open.
	for tablet := range s.then.Tablets() {
		for seg := range s.then.TabletSegments(tablet) {
			if missing[seg.Path].Len() > 0 || lacksTombstones(seg) {
				sources = append(sources, seg)
			}
		}
	}
	if len(sources) == 0 {
		return kept, nil
	}

	l, err := s.beginLoad(v, history)
	if err != nil {
		return nil, err
	}
	for _, seg := range sources {
		if err := s.sendRows(ctx, l.writer, seg, missing[seg.Path]); err != nil {
			return nil, err
		}
		if lacksTombstones(seg) {
			if err := s.sendTombstones(ctx, l.writer, seg, v.Horizon); err != nil {
				return nil, err
			}
			s.sentTombstones[seg.Path] = true
		}
	}
	addRows(s.sentRows, missing)
	l.result, err = l.writer.Finish(ctx)
	return kept, err
}

func (s *restoreSender) beginLoad(v *versions.Version, history flush.History) (*restoreLoad, error) {
	// The tablets all exist, or did, so there is no slip of a layout to guard against.
	opts := s.table.writerOptions(v, history, LoadOptions{Replace: true, MaxTablets: math.MaxInt})
	opts.Name = func(kind flush.FileKind, _ int) string { return s.nextName(kind) }
	w, err := s.table.opts.Pool.NewWriter(opts)
	if err != nil {
		return nil, err
	}
	l := &restoreLoad{writer: w, basis: v.Number()}
	s.loads = append(s.loads, l)
	return l, nil
}

// close ends the loads, and removes their files unless they are to be kept.
func (s *restoreSender) close(keep bool) error {
	var errs []error
	for _, l := range s.loads {
		if keep {
			l.writer.Keep()
		}
		errs = append(errs, l.writer.Close())
	}
	return errors.Join(errs...)
}

// liveRows returns those of every segment of v.
func (t *Table) liveRows(ctx context.Context, v *versions.Version) (rowsByPath, error) {
	segments := slices.Collect(v.Segments())
	hidden := make([]segment.RowSet, len(segments))
	err := parallel.Each(ctx, len(segments), versions.StoreParallelism, func(ctx context.Context, i int) (err error) {
		hidden[i], err = segments[i].HiddenRows(ctx, t.log)
		return err
	})
	live := make(rowsByPath, len(segments))
	for i, s := range segments {
		live[s.Path] = segment.FirstRows(uint32(s.Rows)).Without(hidden[i])
	}
	return live, err
}

// pairByValue looks for an equal of each missing row among the live rows of v that are not kept. It adds
// those that it finds to kept, and takes their equals from missing.
func (s *restoreSender) pairByValue(ctx context.Context, v *versions.Version, live, kept, missing rowsByPath) error {
	side := func(segments []*versions.Segment, rowsOf func(path string) segment.RowSet) (side rowdiff.Side) {
		for _, seg := range segments {
			side.Rows = append(side.Rows, rowsOf(seg.Path))
		}
		side.Scan = func(i int, rows segment.RowSet) iter.Seq2[*block.Block, error] { return s.scan(ctx, segments[i], rows) }
		return side
	}
	opts := rowdiff.Options{
		Memory: s.opts.Memory / 2, Store: s.table.store,
		Name:       func() string { return s.nextName(flush.SpillFile) },
		LeftBehind: func(err error) { s.warnOfFiles(ctx, err) },
	}
	for tablet := range s.then.Tablets() { // equal rows have one tablet
		then := slices.Collect(s.then.TabletSegments(tablet))
		now := slices.Collect(v.TabletSegments(tablet))
		thenLeft, nowLeft, err := rowdiff.Unpaired(ctx,
			side(then, func(path string) segment.RowSet { return missing[path] }),
			side(now, func(path string) segment.RowSet { return live[path].Without(kept[path]) }),
			opts)
		if err != nil {
			return err
		}
		for i, seg := range then {
			missing[seg.Path] = thenLeft[i]
		}
		for i, seg := range now {
			kept[seg.Path] = live[seg.Path].Without(nowLeft[i])
		}
	}
	return nil
}

// batchBytes is the size of the blocks that a restore reads. Two scans may run at once, and each holds a
// block both as pages and decoded.
func (s *restoreSender) batchBytes() int64 {
	const enough = 8 << 20
	return min(max(s.opts.Memory/8, 1), enough)
}

// scan yields some rows of a segment of any version, in the table's present schema.
func (s *restoreSender) scan(ctx context.Context, seg *versions.Segment, rows segment.RowSet) iter.Seq2[*block.Block, error] {
	return func(yield func(*block.Block, error) bool) {
		if rows.Len() == 0 {
			return
		}
		r, _, err := s.table.versions.OpenSegment(ctx, seg)
		if err != nil {
			yield(nil, err)
			return
		}
		defer r.Close()
		others := segment.FirstRows(uint32(seg.Rows)).Without(rows)
		r.Scan(ctx, segment.ScanOptions{Schema: s.def.Schema, Deleted: others, BatchBytes: s.batchBytes()})(yield)
	}
}

func (s *restoreSender) sendRows(ctx context.Context, w *flush.Writer, seg *versions.Segment, rows segment.RowSet) error {
	for b, err := range s.scan(ctx, seg, rows) {
		if err == nil {
			err = w.Write(ctx, b.View())
		}
		b.Release()
		if err != nil {
			return err
		}
	}
	return nil
}

// tombstonesPerBatch bounds those that are looked up at once.
const tombstonesPerBatch = 4096

// sendTombstones sends a delete for each tombstone of seg that still counts under the horizon.
func (s *restoreSender) sendTombstones(ctx context.Context, w *flush.Writer, seg *versions.Segment, horizon column.Value) error {
	r, _, err := s.table.versions.OpenSegment(ctx, seg)
	if err != nil {
		return err
	}
	defer r.Close()
	var keys [][]byte
	var size int64
	for tombstone, err := range r.Tombstones(ctx) {
		if err != nil {
			return err
		}
		if column.Compare(tombstone.Sequence, horizon) < 0 {
			continue
		}
		keys = append(keys, bytes.Clone(tombstone.Key))
		size += int64(len(tombstone.Key))
		if len(keys) == tombstonesPerBatch || size >= s.batchBytes() {
			if err := s.sendDeletes(ctx, w, seg, keys); err != nil {
				return err
			}
			keys = keys[:0]
			size = 0
		}
	}
	return s.sendDeletes(ctx, w, seg, keys)
}

// sendDeletes takes the keys of some tombstones of seg. It passes over a key for which the version has a
// row, or a tombstone that counts in the place of this one.
func (s *restoreSender) sendDeletes(ctx context.Context, w *flush.Writer, seg *versions.Segment, keys [][]byte) error {
	if len(keys) == 0 {
		return nil
	}
	history, err := s.table.versions.History(ctx, s.then)
	if err != nil {
		return err
	}
	if divided, ok := history.(flush.TabletHistory); ok {
		history = divided.Tablet(seg.Tablet)
	}
	found, err := history.Lookup(ctx, keys)
	if err != nil {
		return err
	}
	decoded, err := s.then.Def.Schema.DecodeKeys(keys)
	if err != nil {
		return err
	}
	defer decoded.Release()

	// The key and the sequence column may have other names and wider types now, but keep their values.
	var rows [][]column.Value
	for _, stored := range found {
		if stored.Tombstone && stored.RowID.Segment == seg.Path {
			rows = append(rows, append(decoded.View().Row(stored.Key), stored.Sequence))
		}
	}
	schema := s.def.Schema
	columns, err := schema.Project(append(schema.KeyNames(), schema.Field(schema.Sequence()).Name)...)
	if err != nil {
		return err
	}
	deletes, err := block.FromRows(columns, rows...)
	if err != nil {
		return err
	}
	defer deletes.Release()
	return w.Delete(ctx, deletes.View())
}
