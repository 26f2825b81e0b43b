package table

import (
	"cmp"
	"context"
	"fmt"
	"runtime"
	"slices"

	"github.com/cowseg/cowseg/block"
	"github.com/cowseg/cowseg/column"
	"github.com/cowseg/cowseg/flush"
	"github.com/cowseg/cowseg/internal/multiscan"
	"github.com/cowseg/cowseg/internal/parallel"
	"github.com/cowseg/cowseg/segment"
	"github.com/cowseg/cowseg/table/internal/versions"
)

// matchBatchBytes bounds what each core holds of a filter's columns.
const matchBatchBytes = 2 << 20

// A matcher finds the rows that pass some filters, or all rows if there are none, in one version
// after another. It reads no segment twice, and is for one goroutine at a time.
type matcher struct {
	table   *Table
	filters []segment.Filter
	schema  *block.Schema // that the filters were made for
	// scanned has the rows that pass, by segment. Hidden ones are among them, so that it holds for
	// every version.
	scanned map[string]segment.RowSet
}

func newMatcher(t *Table, v *versions.Version, filters []segment.Filter) (*matcher, error) {
	if err := multiscan.Check(segment.ScanOptions{Schema: v.Def.Schema, Filters: filters}); err != nil {
		return nil, err
	}
	return &matcher{table: t, filters: filters, schema: v.Def.Schema, scanned: map[string]segment.RowSet{}}, nil
}

// on returns what each segment of v is to lose. covered are the segments of the partitions in which
// any row would match.
func (m *matcher) on(ctx context.Context, v *versions.Version) (deletions []deletion, covered []*versions.Segment, _ error) {
	schema := v.Def.Schema
	if err := m.checkColumns(schema); err != nil {
		return nil, nil, err
	}
	mayHold, err := v.Def.Layout.Prune(schema, m.filters)
	if err != nil {
		return nil, nil, err
	}
	covers, err := v.Def.Layout.Covers(schema)
	if err != nil {
		return nil, nil, err
	}

	// The log decides for most segments.
	var undecided []*versions.Segment
	for tablet := range v.Tablets() {
		if !mayHold(tablet) {
			continue
		}
		open := slices.DeleteFunc(slices.Clone(m.filters), func(f segment.Filter) bool { return covers(tablet, f) })
		for s := range v.TabletSegments(tablet) {
			if len(open) == 0 {
				covered = append(covered, s)
			}
			switch {
			case s.LiveRows() == 0 || !s.MayMatch(schema, open):
			case s.AllMatch(schema, open):
				deletions = append(deletions, deletion{segment: s, whole: true})
			default:
				undecided = append(undecided, s)
			}
		}
	}
	read, err := m.read(ctx, v, undecided)
	// Without a key, the deletes of a tablet are logged in the order of its rows.
	deletions = append(deletions, read...)
	slices.SortFunc(deletions, func(a, b deletion) int { return cmp.Compare(a.segment.Order, b.segment.Order) })
	return deletions, covered, err
}

// checkColumns fails unless the filters mean in schema what they did at first.
func (m *matcher) checkColumns(schema *block.Schema) error {
	for _, f := range m.filters {
		was := m.schema.Field(m.schema.Index(f.Column))
		col := schema.Index(f.Column)
		if col < 0 || schema.Field(col).ID != was.ID || !schema.Field(col).Type.Equal(was.Type) {
			return fmt.Errorf("%w: the column %q was altered during the delete", flush.ErrConflict, was.Name)
		}
	}
	return nil
}

// read returns the deletions of those of v's segments that have a live row which matches.
func (m *matcher) read(ctx context.Context, v *versions.Version, segments []*versions.Segment) ([]deletion, error) {
	passing := make([]segment.RowSet, len(segments))
	deletions := make([]deletion, len(segments))
	err := parallel.Each(ctx, len(segments), runtime.GOMAXPROCS(0), func(ctx context.Context, i int) (err error) {
		s := segments[i]
		rows, known := m.scanned[s.Path]
		if !known {
			rows, err = m.scan(ctx, v, s)
		}
		if err != nil || rows.Len() == 0 {
			return err
		}
		passing[i] = rows
		hidden, err := s.HiddenRows(ctx, m.table.log)
		live := rows.Without(hidden)
		deletions[i] = deletion{segment: s, rows: live, whole: int64(live.Len()) == s.LiveRows()}
		return err
	})
	if err != nil {
		return nil, err
	}
	for i, s := range segments {
		m.scanned[s.Path] = passing[i]
	}
	return slices.DeleteFunc(deletions, func(d deletion) bool { return d.rows.Len() == 0 }), nil
}

// scan returns the rows of s that pass the filters, hidden or not. It reads only their columns.
func (m *matcher) scan(ctx context.Context, v *versions.Version, s *versions.Segment) (rows segment.RowSet, _ error) {
	r, _, err := m.table.versions.OpenSegment(ctx, s)
	if err != nil {
		return rows, err
	}
	defer r.Close()
	// A scan returns at least one column, and the row numbers need any other name.
	first := m.filters[0].Column
	opts := segment.ScanOptions{
		Schema: v.Def.Schema, Filters: m.filters, Columns: []string{first}, RowNumbers: "row of " + first,
		BatchRows: segment.DefaultRowGroupRows, BatchBytes: matchBatchBytes,
	}
	for b, err := range r.Scan(ctx, opts) {
		if err != nil {
			return rows, err
		}
		rows = rows.Union(segment.NewRowSet(column.UnsafeValues[uint32](b.View().Column(1))...))
		b.Release()
	}
	return rows, nil
}
