package route

import (
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/cowseg/cowseg/column"
	"github.com/cowseg/cowseg/internal/filterrange"
	"github.com/cowseg/cowseg/segment"
)

// Covers reports whether every row that the partition could hold passes f. A filter that does
// not fit the schema covers nothing.
func (r *Router) Covers(f segment.Filter, partition string) bool {
	if r.partitionBy < 0 || !r.isOn(f, r.partitionBy) {
		return false
	}
	if partition == nullPartition {
		return f.Op == segment.IsNull
	}
	t := r.schema.Field(r.partitionBy).Type
	least, greatest := r.boundsOf(t, partition)
	if filterrange.AllPass(t, least, greatest, f) {
		return true
	}
	// A long value cannot be had back from its name, but it is the only one with that name.
	isNamed := func(v column.Value) bool { return partitionOf(t, v, r.unit) == partition }
	return r.unit == Value && (f.Op == segment.Equal || f.Op == segment.In) && slices.ContainsFunc(f.Values, isNamed)
}

// boundsOf returns the least and the greatest value of a partition, or NULLs if its name does not tell.
func (r *Router) boundsOf(t column.Type, partition string) (least, greatest column.Value) {
	switch t.Kind() {
	case column.Date, column.Timestamp:
		return boundsOfPeriod(t, partition, r.unit)
	case column.String, column.Binary, column.FixedBinary:
		v := bytesOfName(t, partition)
		return v, v
	}
	v, err := t.Parse(partition)
	if err != nil {
		return column.Value{}, column.Value{}
	}
	return v, v
}

// bytesOfName undoes nameOfBytes. It returns NULL for the name of a long value.
func bytesOfName(t column.Type, name string) column.Value {
	if name == emptyPartition {
		name = ""
	}
	value, err := url.PathUnescape(name)
	switch {
	case err != nil || strings.Contains(name, "("):
		return column.Value{}
	case t.Kind() == column.String:
		return column.StringValue(value)
	}
	return column.BytesValue([]byte(value))
}

// boundsOfPeriod is boundsOf for a date or a timestamp, in the years 0 to 9999.
func boundsOfPeriod(t column.Type, partition string, unit Unit) (least, greatest column.Value) {
	if unit == Value {
		unit = Day
	}
	start, err := time.Parse(timeLayouts[unit], partition)
	if err != nil {
		return column.Value{}, column.Value{}
	}
	var end time.Time
	switch unit {
	case Year:
		end = start.AddDate(1, 0, 0)
	case Month:
		end = start.AddDate(0, 1, 0)
	case Hour:
		end = start.Add(time.Hour)
	default:
		end = start.AddDate(0, 0, 1)
	}
	if t.Kind() == column.Date {
		return column.IntValue(start.Unix() / secondsPerDay), column.IntValue(end.Unix()/secondsPerDay - 1)
	}

	// The first and the last period of nanoseconds reach beyond an int64, so each lacks a bound.
	perSecond := t.Unit().PerSecond()
	if ticks := start.Unix() * perSecond; ticks/perSecond == start.Unix() {
		least = column.IntValue(ticks)
	}
	if ticks := end.Unix() * perSecond; ticks/perSecond == end.Unix() {
		greatest = column.IntValue(ticks - 1)
	}
	return least, greatest
}
