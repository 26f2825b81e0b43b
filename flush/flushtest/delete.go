package flushtest

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/cowseg/cowseg/column"
	"github.com/cowseg/cowseg/segment"
)

// DeletingEngine is an [Engine] that can delete rows by a filter. [TestEngine] then does so
// while loads are open, and afterwards asks Records for the deletes.
type DeletingEngine interface {
	Engine
	// DeleteWhere commits the delete of the rows that pass all the filters, which may be none, and
	// returns their number. It leaves their keys without tombstones. Other tombstones stay, but not
	// in a partition of which every possible row would pass. It may return [errors.ErrUnsupported].
	DeleteWhere(ctx context.Context, filters []segment.Filter) (deleted int64, err error)
}

// stepsPerDelete leaves a table time to fill again.
const stepsPerDelete = 10

// sometimesDelete reports whether it has taken the step.
func (d *driver) sometimesDelete() bool {
	engine, ok := d.engine.(DeletingEngine)
	if !ok || d.r.IntN(stepsPerDelete) > 0 {
		return false
	}
	var partitionBy string
	if divided, ok := d.engine.(TabletEngine); ok {
		partitionBy = divided.Layout().PartitionBy
	}
	var filters []segment.Filter
	for range oneOf(d.r, 0, 1, 1, 1, 1, 1, 2, 2) {
		filters = append(filters, d.someFilter(partitionBy))
	}
	deleted, err := engine.DeleteWhere(d.t.Context(), filters)
	if errors.Is(err, errors.ErrUnsupported) {
		return false
	}
	must(d.t, "DeleteWhere", err)
	records := d.model.deleteWhere(filters, partitionBy)
	if deleted != int64(len(records)) {
		d.t.Fatalf("flushtest: DeleteWhere counted %d rows, want %d, for %v", deleted, len(records), filters)
	}
	d.checkRecords(records)
	d.checkRows("DeleteWhere")
	return true
}

// someFilter returns a filter whose values are mostly those of live rows.
func (d *driver) someFilter(partitionBy string) segment.Filter {
	s := d.model.schema
	flat := slices.DeleteFunc(slices.Clone(s.Names()), func(name string) bool { return s.Field(s.Index(name)).Type.Kind().Nested() })
	f := segment.Filter{Column: oneOf(d.r, flat...), Op: segment.Op(d.r.IntN(int(segment.IsNotNull) + 1))}
	if partitionBy != "" && d.r.IntN(3) == 0 {
		f.Column = partitionBy
	}
	at := s.Index(f.Column)
	// The name of a partition does not tell how a long string compares.
	if f.Column == partitionBy && isText(s.Field(at).Type) {
		f.Op = oneOf(d.r, segment.Equal, segment.In, segment.IsNotNull)
	}

	values := 1
	switch f.Op {
	case segment.IsNull, segment.IsNotNull:
		values = 0
	case segment.In:
		values = d.r.IntN(4)
	}
	live := slices.Sorted(maps.Keys(d.model.rows))
	for range values {
		v := d.value(s, f.Column, d.r.IntN(d.keys), false, false)
		if len(live) > 0 && d.r.IntN(4) > 0 {
			v = d.model.rows[oneOf(d.r, live...)][at]
		}
		f.Values = append(f.Values, v)
	}
	return f
}

// deleteWhere deletes the rows that pass all the filters, and returns their records by key. A
// partition is one value of the column partitionBy.
func (m *model) deleteWhere(filters []segment.Filter, partitionBy string) map[string][]Record {
	matches := func(values row) bool {
		return !slices.ContainsFunc(filters, func(f segment.Filter) bool { return !passes(values[m.schema.Index(f.Column)], f) })
	}
	records := make(map[string][]Record)
	for key, values := range m.rows {
		if matches(values) {
			records[key] = m.records(values, nil)
			delete(m.rows, key)
		}
	}
	if !slices.ContainsFunc(filters, func(f segment.Filter) bool { return f.Column != partitionBy }) {
		maps.DeleteFunc(m.tombstones, func(key string, _ column.Value) bool { return matches(m.deletes[key]) })
	}
	return records
}

func passes(v column.Value, f segment.Filter) bool {
	if v.IsNull() {
		return f.Op == segment.IsNull
	}
	return f.Op == segment.IsNotNull || slices.ContainsFunc(f.Values, func(operand column.Value) bool {
		order := column.Compare(v, operand)
		return !operand.IsNull() && map[segment.Op]bool{
			segment.Equal: order == 0, segment.In: order == 0, segment.NotEqual: order != 0,
			segment.Less: order < 0, segment.LessOrEqual: order <= 0,
			segment.Greater: order > 0, segment.GreaterOrEqual: order >= 0,
		}[f.Op]
	})
}
