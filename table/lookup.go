package table

import (
	"bytes"
	"context"
	"slices"
	"sync/atomic"

	"github.com/cowseg/cowseg/block"
	"github.com/cowseg/cowseg/flush"
)

// Lookup returns the rows of some keys. It borrows keys, which has the key's
// columns under their names, in any order of rows and with any repeats.
//
// found has an entry for each key. rows, which the caller releases, has one
// for each key that was found, in the same order, with the named columns or
// else all. It is safe for concurrent use.
//
// For a point get, pass one key. A key that is absent costs a little for each segment that
// could hold it, and nothing for a column.
func (s *Snapshot) Lookup(ctx context.Context, keys block.View, columns ...string) (rows *block.Block, found []bool, err error) {
	if err := s.checkOpen(); err != nil {
		return nil, nil, err
	}
	schema := s.Schema()
	if !s.v.Keyed() {
		return nil, nil, errNoKeyToLookUp
	}
	encoded, err := schema.EncodeKeys(keys)
	if err == nil && len(columns) > 0 {
		schema, err = s.table.projections.of(schema, columns)
	}
	if err != nil {
		return nil, nil, err
	}
	rows, found, err = s.lookup(ctx, encoded, schema)
	if err != nil {
		return nil, nil, s.table.explain(ctx, s.v, err)
	}
	return rows, found, nil
}

// projections holds the latest few that lookups asked for, since making one takes about as long
// as getting its columns. It is safe for concurrent use.
type projections struct {
	slots [16]atomic.Pointer[projection]
	added atomic.Uint32
}

type projection struct {
	from, to *block.Schema
	names    []string
}

// of is schema.Project.
func (p *projections) of(schema *block.Schema, names []string) (*block.Schema, error) {
	for i := range p.slots {
		if recent := p.slots[i].Load(); recent != nil && recent.from == schema && slices.Equal(recent.names, names) {
			return recent.to, nil
		}
	}
	projected, err := schema.Project(names...)
	if err != nil {
		return nil, err
	}
	slot := p.added.Add(1) % uint32(len(p.slots))
	p.slots[slot].Store(&projection{from: schema, to: projected, names: slices.Clone(names)})
	return projected, nil
}

// keyHistory returns the snapshot as a History for lookups. They do not need the sizes of rows, and
// to size them a History samples pages of every column that it has. So it has only the key's.
func (s *Snapshot) keyHistory(ctx context.Context) (flush.History, error) {
	keyColumns, err := s.table.projections.of(s.Schema(), s.Schema().KeyNames())
	if err != nil {
		return nil, err
	}
	return s.table.versions.HistoryOf(ctx, s.v, keyColumns)
}

func (s *Snapshot) lookup(ctx context.Context, keys [][]byte, columns *block.Schema) (*block.Block, []bool, error) {
	history, err := s.keyHistory(ctx)
	if err != nil {
		return nil, nil, err
	}
	distinct := distinctKeys(keys)
	stored, err := s.findStored(ctx, history, distinct)
	if err != nil {
		return nil, nil, err
	}
	var ids []flush.RowID
	var live [][]byte // the keys of ids
	for _, hit := range stored {
		if !hit.Tombstone {
			ids = append(ids, hit.RowID)
			live = append(live, distinct[hit.Key])
		}
	}
	fetched, err := history.Fetch(ctx, ids, columns)
	if err != nil {
		return nil, nil, err
	}

	// Put the rows back in the caller's order, with the repeats.
	found := make([]bool, len(keys))
	var order []uint32
	for i, key := range keys {
		var at int
		at, found[i] = slices.BinarySearchFunc(live, key, bytes.Compare)
		if found[i] {
			order = append(order, uint32(at))
		}
	}
	if len(order) == len(live) && slices.IsSorted(order) {
		return fetched, found, nil // every row is wanted once, where it is
	}
	defer fetched.Release()
	rows, err := block.Take(fetched.View(), order)
	return rows, found, err
}
