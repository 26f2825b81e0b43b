package table

import (
	"bytes"
	"context"
	"errors"
	"slices"

	"github.com/cowseg/cowseg/internal/multiscan"
	"github.com/cowseg/cowseg/segment"
)

// onlyKeys narrows the sources of a scan to the rows of some encoded keys. The keys are looked up
// first, so a segment that holds none of them is left out, and the others skip all their other rows.
func (s *Snapshot) onlyKeys(ctx context.Context, sources []multiscan.Source, keys [][]byte) ([]multiscan.Source, error) {
	if !s.v.Keyed() {
		return nil, errNoKeyToLookUp
	}
	history, err := s.keyHistory(ctx)
	if err != nil {
		return nil, err
	}
	const keysPerLookup = 64 << 10
	wanted := map[string][]uint32{} // rows, by segment
	for some := range slices.Chunk(distinctKeys(keys), keysPerLookup) {
		stored, err := s.findStored(ctx, history, some)
		if err != nil {
			return nil, err
		}
		for _, hit := range stored {
			if !hit.Tombstone {
				wanted[hit.RowID.Segment] = append(wanted[hit.RowID.Segment], hit.RowID.Row)
			}
		}
	}

	var narrowed []multiscan.Source
	for _, source := range sources {
		rows := wanted[source.Name]
		if len(rows) == 0 {
			continue
		}
		others := segment.FirstRows(uint32(s.v.Segment(source.Name).Rows)).Without(segment.NewRowSet(rows...))
		open := source.Open
		source.Open = func(ctx context.Context) (*segment.Reader, segment.RowSet, error) {
			r, _, err := open(ctx)
			return r, others, err
		}
		narrowed = append(narrowed, source)
	}
	return narrowed, nil
}

var errNoKeyToLookUp = errors.New("the table has no key to look up: scan it with a filter")

// distinctKeys returns keys as a History takes them: in order and without repeats.
func distinctKeys(keys [][]byte) [][]byte {
	return slices.CompactFunc(slices.SortedFunc(slices.Values(keys), bytes.Compare), bytes.Equal)
}
