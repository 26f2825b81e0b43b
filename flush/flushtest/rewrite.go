package flushtest

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/cowseg/cowseg/binlog"
	"github.com/cowseg/cowseg/column"
)

// RewritingEngine is an [Engine] that can replace all its rows, by those of a load or of an earlier
// version. [TestEngine] then does both while other loads are open.
type RewritingEngine interface {
	Engine
	// CanRewrite reports whether the table, as it is now, takes a Restore and a load with Replace.
	CanRewrite() bool
	// Version returns a name for the newest version.
	Version(ctx context.Context) (int64, error)
	// Restore commits the rows and tombstones of a version, and afterwards Records has the differences.
	// It counts that version's rows as Rows, and those that it need not write as Unchanged. If the
	// version is no longer kept, it returns [errors.ErrUnsupported].
	Restore(ctx context.Context, version int64) (Counts, error)
}

// A pastVersion is the model as it was at a version of the engine.
type pastVersion struct {
	version int64
	model   *model
}

const (
	loadsPerReplace = 8
	stepsPerRestore = 16
)

// sometimesReplace may turn the options of a load into those of one that replaces the table.
func (d *driver) sometimesReplace(o *LoadOptions) {
	if engine, ok := d.engine.(RewritingEngine); ok && engine.CanRewrite() && d.r.IntN(loadsPerReplace) == 0 {
		*o = LoadOptions{Replace: true, MemtableSize: o.MemtableSize}
	}
}

func (d *driver) rememberVersion() {
	if engine, ok := d.engine.(RewritingEngine); ok {
		version, err := engine.Version(d.t.Context())
		must(d.t, "Version", err)
		d.past = append(d.past, pastVersion{version: version, model: d.model.clone()})
	}
}

// sometimesRestore reports whether it has taken the step.
func (d *driver) sometimesRestore() bool {
	engine, ok := d.engine.(RewritingEngine)
	if !ok || len(d.past) == 0 || !engine.CanRewrite() || d.r.IntN(stepsPerRestore) > 0 {
		return false
	}
	const recent = 5 // an older version has mostly been vacuumed
	then := oneOf(d.r, d.past[max(len(d.past)-recent, 0):]...)
	counts, err := engine.Restore(d.t.Context(), then.version)
	if errors.Is(err, errors.ErrUnsupported) {
		return false
	}
	must(d.t, "Restore", err)

	want := d.model.restore(then.model)
	if counts != want.counts {
		d.t.Fatalf("flushtest: Restore of version %d counted %+v, want %+v", then.version, counts, want.counts)
	}
	d.model = want.next
	if len(d.model.schema.Key()) > 0 {
		d.checkRecords(want.records)
	} else {
		d.checkInAnyOrder(want.records)
	}
	d.checkRows("Restore")
	d.rememberVersion()
	return true
}

// restore returns the outcome of bringing back the rows and tombstones of then. It leaves m as it is.
func (m *model) restore(then *model) outcome {
	out := outcome{next: m.clone(), records: make(map[string][]Record), counts: Counts{Rows: int64(len(then.rows))}}
	out.next.tombstones = maps.Clone(then.tombstones)
	clear(out.next.rows)
	unpaired := maps.Clone(m.rows)
	for _, key := range slices.Sorted(maps.Keys(then.rows)) {
		after := evolveRow(then.rows[key], then.schema, m.schema)
		if len(m.schema.Key()) == 0 {
			key = out.next.keyOfEqual(after, unpaired)
		}
		out.next.rows[key] = after
		before := unpaired[key]
		delete(unpaired, key)
		switch {
		case before == nil:
			out.counts.Inserted++
		case slices.EqualFunc(before, after, column.Value.Equal):
			out.counts.Unchanged++
			continue
		default:
			out.counts.Updated++
		}
		out.records[key] = m.records(before, after)
	}
	for key, before := range unpaired {
		out.counts.Deleted++
		out.records[key] = m.records(before, nil)
	}
	return out
}

// keyOfEqual returns, for a table without a key, that of the first of rows which has these values, or
// else a new one.
func (m *model) keyOfEqual(values row, rows map[string]row) string {
	for _, key := range slices.Sorted(maps.Keys(rows)) {
		if slices.EqualFunc(rows[key], values, column.Value.Equal) {
			return key
		}
	}
	return m.appendedKey()
}

// checkInAnyOrder checks the records and rows after a restore of a table without a key. Which of two
// equal rows stays is for the engine to choose, so the model then takes over the order of its rows.
func (d *driver) checkInAnyOrder(byKey map[string][]Record) {
	inOneOrder := func(rows []row) []row {
		return slices.SortedFunc(slices.Values(rows), func(a, b row) int { return strings.Compare(fmt.Sprint(a), fmt.Sprint(b)) })
	}
	if d.model.mode != binlog.Off {
		want := slices.Concat(slices.Collect(maps.Values(byKey))...)
		got, err := d.engine.Records(d.t.Context())
		must(d.t, "Records", err)
		must(d.t, "the records of a restore", compareRows(inOneOrder(d.recordRows(want)), inOneOrder(d.recordRows(got))))
	}

	got, err := d.engine.Rows(d.t.Context())
	must(d.t, "Rows", err)
	must(d.t, "the rows after Restore", compareRows(inOneOrder(slices.Collect(maps.Values(d.model.rows))), inOneOrder(got)))
	clear(d.model.rows)
	for _, values := range got {
		d.model.rows[d.model.appendedKey()] = values
	}
}
