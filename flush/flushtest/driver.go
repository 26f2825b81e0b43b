package flushtest

import (
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/cowseg/cowseg/binlog"
	"github.com/cowseg/cowseg/block"
	"github.com/cowseg/cowseg/block/blocktest"
	"github.com/cowseg/cowseg/column"
	"github.com/cowseg/cowseg/flush"
)

const (
	maxOpenLoads = 3
	maxColumns   = 10
)

// A driver takes an engine and the model through the same steps, and compares them.
type driver struct {
	t      testing.TB
	r      *rand.Rand
	model  *model
	engine Engine
	keys   int   // how many distinct keys the loads draw on
	sent   int64 // the rows sent so far; sequence values rise with it
	open   []*openLoad
	past   []pastVersion // of a RewritingEngine

	formerNames []string // of columns that were dropped or renamed
}

// An openLoad is a load of the engine, with what the model needs to apply it at its commit.
type openLoad struct {
	Load
	options     LoadOptions
	table       *block.Schema // as it was when the load began
	schema      *block.Schema // of its blocks
	deleteShare float64
	partial     PartialRowsLoad // the same load, if its rows name their own columns
	absentShare float64
	horizon     column.Value // as it was when the load began
	ops         []op         // in the model's present schema
	mayConflict bool         // with a change of the columns
}

func (d *driver) step() {
	s := d.model.schema
	idle := len(d.open) == 0
	if d.sometimesDelete() || d.sometimesRestore() || d.sometimesAlter() {
		return
	}

	// Each case takes the rolls below its bound that the cases above have left.
	switch roll := d.r.IntN(100); {
	case idle && roll < 75, len(d.open) < maxOpenLoads && roll < 20:
		d.send(d.begin())
	case roll < 45 && !idle:
		d.send(d.anyOpen())
	case roll < 80 && !idle:
		d.commit(d.anyOpen())
	case roll < 83 && !idle:
		d.close(d.anyOpen())
		d.checkRows("an abandoned load")
	case roll < 85 && s.Len() < maxColumns:
		d.addColumn()
	case roll < 88 && s.Sequence() >= 0:
		d.raiseHorizon()
	default:
		must(d.t, "Maintain", d.engine.Maintain(d.t.Context(), idle))
		d.checkRows("Maintain")
	}
}

func (d *driver) anyOpen() *openLoad { return oneOf(d.r, d.open...) }

func (d *driver) close(l *openLoad) {
	d.open = slices.DeleteFunc(d.open, func(o *openLoad) bool { return o == l })
	must(d.t, "Close", l.Close())
}

// closeAll closes every open load, also once the test has failed.
func (d *driver) closeAll() {
	for _, l := range d.open {
		if err := l.Close(); err != nil {
			d.t.Errorf("flushtest: Close: %v", err)
		}
	}
}

func (d *driver) addColumn() {
	fresh := fmt.Sprint("added", d.model.schema.LastID())
	f := block.Field{Name: d.freeName(fresh), Type: blocktest.Type(d.r, 1), Nullable: true}
	err := d.engine.AddColumn(d.t.Context(), f)
	if errors.Is(err, errors.ErrUnsupported) {
		return
	}
	must(d.t, "AddColumn", err)
	next, err := d.model.schema.Add(f)
	must(d.t, "adding a column to the model", err)
	d.evolve(next, f.Name != fresh)
}

func (d *driver) raiseHorizon() {
	s := d.model.schema
	horizon := d.sequenceValue(s.Field(s.Sequence()).Type)
	if column.Compare(horizon, d.model.horizon) <= 0 {
		return
	}
	err := d.engine.SetHorizon(d.t.Context(), horizon)
	if errors.Is(err, errors.ErrUnsupported) {
		return
	}
	must(d.t, "SetHorizon", err)
	d.model.horizon = horizon
}

func (d *driver) commit(l *openLoad) {
	want := d.model.load(l.options, l.ops)
	counts, err := l.Commit(d.t.Context())
	switch {
	case errors.Is(err, flush.ErrConflict) && (l.mayConflict || !l.horizon.Equal(d.model.horizon)):
		// A load may be refused if the horizon rose or a column changed while it was open. It then changes nothing.
	case want.refusals != nil:
		if !slices.ContainsFunc(want.refusals, func(refusal error) bool { return errors.Is(err, refusal) }) {
			d.t.Fatalf("flushtest: Commit returned %v, want the error %q", err, want.refusals[0])
		}
	default:
		must(d.t, "Commit", err)
		if counts != want.counts {
			d.t.Fatalf("flushtest: Commit counted %+v, want %+v, for a load with %+v of %v", counts, want.counts, l.options, l.ops)
		}
		d.model = want.next
		d.checkRecords(want.records)
		d.rememberVersion()
	}
	d.checkRows("Commit")
	d.close(l)
}

func (d *driver) checkRows(after string) {
	var want []row
	for _, key := range slices.Sorted(maps.Keys(d.model.rows)) {
		want = append(want, d.model.rows[key])
	}
	got, err := d.engine.Rows(d.t.Context())
	must(d.t, "Rows", err)
	for _, values := range got {
		d.checkWidth("Rows", values)
	}
	// Without a key all rows compare equal, so the stable sort leaves the engine's order to be checked.
	slices.SortStableFunc(got, d.compareKeys)
	must(d.t, "the rows after "+after, compareRows(d.inComparedOrder(want), d.inComparedOrder(got)))
}

// comparedOrder returns the places of rows in the order in which they are compared. That is the
// order that they have, but a table with tablets and no key keeps it only within each tablet.
func (d *driver) comparedOrder(rows []row) []int {
	order := make([]int, len(rows))
	for i := range order {
		order[i] = i
	}
	engine, hasTablets := d.engine.(TabletEngine)
	if !hasTablets || len(d.model.schema.Key()) > 0 {
		return order
	}
	tablets, err := tabletsOf(engine.Layout(), d.model.schema, rows)
	must(d.t, "finding the tablets of rows", err)
	slices.SortStableFunc(order, func(a, b int) int { return tablets[a].Compare(tablets[b]) })
	return order
}

func (d *driver) inComparedOrder(rows []row) []row {
	var ordered []row
	for _, at := range d.comparedOrder(rows) {
		ordered = append(ordered, rows[at])
	}
	return ordered
}

func (d *driver) checkWidth(method string, values row) {
	if len(values) != d.model.schema.Len() {
		d.t.Fatalf("flushtest: %s gave a row of %d values for %d columns", method, len(values), d.model.schema.Len())
	}
}

func (d *driver) compareKeys(a, b row) int {
	return strings.Compare(keyOf(d.model.schema, a), keyOf(d.model.schema, b))
}

func (d *driver) checkRecords(byKey map[string][]Record) {
	if d.model.mode == binlog.Off {
		return
	}
	var want []Record
	for _, key := range slices.Sorted(maps.Keys(byKey)) {
		want = append(want, byKey[key]...)
	}
	got, err := d.engine.Records(d.t.Context())
	must(d.t, "Records", err)
	for _, record := range got {
		d.checkWidth("Records", record.Row)
	}
	// Sorting would bring the two images of an update together, so that is checked first.
	for i, record := range got {
		if record.Op == binlog.UpdateBefore && (i+1 == len(got) || d.compareKeys(record.Row, got[i+1].Row) != 0) {
			d.t.Fatalf("flushtest: the before image %v is not followed by its after image", record.Row)
		}
	}
	slices.SortStableFunc(got, func(a, b Record) int { return d.compareKeys(a.Row, b.Row) })
	must(d.t, "the records of a commit", compareRows(d.recordRows(want), d.recordRows(got)))
}

// recordRows turns each record into a row whose first value is the operation.
func (d *driver) recordRows(records []Record) []row {
	rows := make([]row, len(records))
	for i, record := range records {
		rows[i] = record.Row
	}
	withOps := make([]row, len(records))
	for i, at := range d.comparedOrder(rows) {
		withOps[i] = append(row{column.StringValue(records[at].Op.String())}, rows[at]...)
	}
	return withOps
}
