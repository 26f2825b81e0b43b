package flushtest

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/cowseg/cowseg/block"
	"github.com/cowseg/cowseg/block/blocktest"
	"github.com/cowseg/cowseg/column"
	"github.com/cowseg/cowseg/internal/widen"
)

// AlteringEngine is an [Engine] that can drop, rename and widen a column. [TestEngine] then does so
// while loads are open, and gives new columns the names that others once had. An open load must
// survive a drop. Across a rename, a widening or a name that comes back, it may fail with
// [flush.ErrConflict].
type AlteringEngine interface {
	Engine
	// Alter commits next, which comes of one [block.Schema.Drop], Rename or Widen of the table's schema.
	// The layout of a [TabletEngine] can follow it. It may return [errors.ErrUnsupported].
	Alter(ctx context.Context, next *block.Schema) error
}

const (
	stepsPerAlter = 14
	// fewestColumns leaves a partial update something to leave out.
	fewestColumns = 5
)

// sometimesAlter reports whether it has taken the step.
func (d *driver) sometimesAlter() bool {
	engine, ok := d.engine.(AlteringEngine)
	if !ok || d.r.IntN(stepsPerAlter) > 0 {
		return false
	}
	was := d.model.schema
	f := was.Field(d.r.IntN(was.Len()))
	var next *block.Schema
	var err error
	switch roll := d.r.IntN(4); {
	case roll < 2 && was.Len() > fewestColumns:
		next, err = was.Drop(f.Name)
	case roll%2 == 0:
		next, err = was.Rename(f.Name, d.freeName(fmt.Sprint("renamed", len(d.formerNames))))
	default:
		next, err = was.Widen(f.Name, blocktest.Wider(d.r, f.Type))
	}
	if divided, ok := d.engine.(TabletEngine); ok && err == nil {
		_, err = divided.Layout().Evolve(was, next)
	}
	if err != nil {
		return false // such as the drop of a key
	}
	err = engine.Alter(d.t.Context(), next)
	if errors.Is(err, errors.ErrUnsupported) {
		return false
	}
	must(d.t, "Alter", err)

	if next.Index(f.Name) < 0 {
		d.formerNames = append(d.formerNames, f.Name)
	}
	d.evolve(next, next.Len() == was.Len())
	d.checkRows("Alter")
	return true
}

// freeName returns fresh, or else a name that a column once had, perhaps in the other case.
func (d *driver) freeName(fresh string) string {
	if len(d.formerNames) == 0 {
		return fresh
	}
	name := oneOf(d.r, d.formerNames...)
	if d.model.schema.Index(name) >= 0 {
		return fresh
	}
	return oneOf(d.r, name, strings.ToUpper(name), fresh)
}

// evolve takes the model and the rows of the open loads to the next schema. mayConflict says that
// the engine need not carry those loads over.
func (d *driver) evolve(next *block.Schema, mayConflict bool) {
	for _, l := range d.open {
		l.mayConflict = l.mayConflict || mayConflict
		evolveOps(l.ops, d.model.schema, next)
	}
	d.model.evolve(next)
}

func (m *model) evolve(next *block.Schema) {
	for _, rows := range []map[string]row{m.rows, m.deletes} {
		for key, values := range rows {
			rows[key] = evolveRow(values, m.schema, next)
		}
	}
	m.schema = next
}

// placeOf returns where a schema has the column with this id, or -1.
func placeOf(s *block.Schema, id int) int {
	return slices.IndexFunc(s.Fields(), func(f block.Field) bool { return f.ID == id })
}

// evolveRow returns a row of the schema was as it is in a later one.
func evolveRow(values row, was, now *block.Schema) row {
	evolved := make(row, now.Len())
	for i, f := range was.Fields() {
		if at := placeOf(now, f.ID); at >= 0 {
			evolved[at] = widen.Value(values[i], f.Type, now.Field(at).Type)
		}
	}
	return evolved
}

// evolveOps is evolveRow for rows of a load, which it replaces.
func evolveOps(ops []op, was, now *block.Schema) {
	for i := range ops {
		evolved := make(map[string]column.Value)
		for name, v := range ops[i].values {
			f := was.Field(was.Index(name))
			if at := placeOf(now, f.ID); at >= 0 {
				evolved[now.Field(at).Name] = widen.Value(v, f.Type, now.Field(at).Type)
			}
		}
		ops[i].values = evolved
	}
}
