package flush

import (
	"bytes"
	"context"
	"iter"
	"slices"

	"github.com/cowseg/cowseg/block"
	"github.com/cowseg/cowseg/column"
	"github.com/cowseg/cowseg/segment"
)

// Keys are looked up so many at a time, and about so many bytes of them.
const (
	keysPerLookup  = 8192
	bytesPerLookup = 1 << 20
)

// Uncovers reports whether s has a tombstone, at or above the horizon, for a key whose row is among
// the deletions. That row has superseded the tombstone, which would count again if [Pool.Delete] hid
// the row. So first merge s with [MergeOptions.Superseding] set.
//
// Uncovers reads the keys of the deleted rows or the tombstones of s, whichever are fewer, and
// nothing if their tablets or key bounds keep them apart. It borrows deletions, and is safe for
// concurrent use.
func Uncovers(ctx context.Context, cache *segment.Cache, schema *block.Schema, horizon column.Value, deletions []Deletion, s Segment) (bool, error) {
	// In these segments, only the rows to be deleted are live.
	var doomed []Segment
	var rows int64
	for _, d := range deletions {
		near := d.Segment
		if near.Tablet != s.Tablet || !near.reaches(s.MinKey) || !s.reaches(near.MinKey) {
			continue
		}
		if !d.Whole {
			near.Deleted = near.Deleted.Union(segment.FirstRows(uint32(near.Rows)).Without(d.Rows))
		}
		doomed = append(doomed, near)
		rows += near.Rows - int64(near.Deleted.Len())
	}
	if rows == 0 || s.Tombstones == 0 {
		return false, nil
	}
	if rows < s.Tombstones {
		return anyKeyHasTombstone(ctx, cache, schema, horizon, doomed, s)
	}
	superseded, err := supersededTombstones(ctx, cache, s.Name, NewHistory(cache, schema, doomed, horizon))
	return superseded.Len() > 0, err
}

// anyKeyHasTombstone reports whether s has a tombstone that counts for the key of a live row of segments.
func anyKeyHasTombstone(ctx context.Context, cache *segment.Cache, schema *block.Schema, horizon column.Value, segments []Segment, s Segment) (bool, error) {
	s.Deleted = segment.FirstRows(uint32(s.Rows)) // or a row would be found in the place of its tombstone
	tombstones := NewHistory(cache, schema, []Segment{s}, horizon)
	counts := func(found Stored) bool { return column.Compare(found.Sequence, horizon) >= 0 }
	for _, rows := range segments {
		for keys, err := range liveKeys(ctx, cache, schema, rows) {
			if err != nil {
				return false, err
			}
			found, err := tombstones.Lookup(ctx, keys)
			if err != nil || slices.ContainsFunc(found, counts) {
				return err == nil, err
			}
		}
	}
	return false, nil
}

// liveKeys yields the encoded keys of the live rows of s, in batches.
func liveKeys(ctx context.Context, cache *segment.Cache, schema *block.Schema, s Segment) iter.Seq2[[][]byte, error] {
	return func(yield func([][]byte, error) bool) {
		r, err := cache.Open(ctx, s.Name)
		if err != nil {
			yield(nil, err)
			return
		}
		defer r.Close()
		opts := segment.ScanOptions{
			Schema: schema, Columns: schema.KeyNames(), Deleted: s.Deleted, BatchRows: keysPerLookup, BatchBytes: bytesPerLookup,
		}
		for b, err := range r.Scan(ctx, opts) {
			if err != nil {
				yield(nil, err)
				return
			}
			keys, err := schema.EncodeKeys(b.View())
			b.Release()
			if !yield(keys, err) || err != nil {
				return
			}
		}
	}
}

// supersededTombstones returns the places, in key order, of those tombstones of a segment whose keys
// have a live row in h. It passes over those below the horizon.
func supersededTombstones(ctx context.Context, cache *segment.Cache, name string, h History) (superseded segment.RowSet, _ error) {
	r, err := cache.Open(ctx, name)
	if err != nil {
		return superseded, err
	}
	defer r.Close()

	var keys [][]byte
	var places []uint32
	var size int
	lookUp := func() error {
		found, err := h.Lookup(ctx, keys)
		var live []uint32
		for _, stored := range found {
			if !stored.Tombstone {
				live = append(live, places[stored.Key])
			}
		}
		superseded = superseded.Union(segment.NewRowSet(live...))
		keys = keys[:0]
		places = places[:0]
		size = 0
		return err
	}
	var place uint32
	for t, err := range r.Tombstones(ctx) {
		if err == nil && (len(keys) == keysPerLookup || size >= bytesPerLookup) {
			err = lookUp()
		}
		if err != nil {
			return superseded, err
		}
		if column.Compare(t.Sequence, h.Horizon()) >= 0 {
			keys = append(keys, bytes.Clone(t.Key))
			places = append(places, place)
			size += len(t.Key)
		}
		place++
	}
	if len(keys) > 0 {
		err = lookUp()
	}
	return superseded, err
}

// supersededOf returns the tombstones of an input that the merge is to leave out.
func (m *merge) supersededOf(ctx context.Context, s Segment) (segment.RowSet, error) {
	if m.DropTombstones {
		return segment.FirstRows(uint32(s.Tombstones)), nil
	}
	h := m.Superseding
	if h == nil || s.Tombstones == 0 {
		return segment.RowSet{}, nil
	}
	if divided, ok := h.(TabletHistory); ok {
		h = divided.Tablet(s.Tablet)
	}
	return supersededTombstones(ctx, m.Cache, s.Name, h)
}
