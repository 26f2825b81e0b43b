package flushtest

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/cowseg/cowseg/block"
	"github.com/cowseg/cowseg/block/blocktest"
	"github.com/cowseg/cowseg/column"
)

// modelSchema returns a schema with each kind of column that the rules of a load tell
// apart. The key is k, j or both, or in one table of ten there is none. The column s may be
// the sequence column, and n may be NOT NULL without a default.
func modelSchema(r *rand.Rand) (*block.Schema, error) {
	s, err := block.ParseSchema("v int64, k int32, w string default 'w', j string, f float64 not null default 1.5, " +
		oneOf(r, "n list<int16>", "n list<string> not null", "n string not null") + ", " +
		oneOf(r, "s int64", "s int64", "s string", "s int32 default 5", "s int64 not null", "s int64 not null default 7"))
	if err != nil || r.IntN(10) == 0 {
		return s, err
	}
	s, err = s.WithKey(oneOf(r, []string{"k"}, []string{"j", "k"}, []string{"j"})...)
	if err != nil {
		return nil, err
	}
	return s.WithSequence(oneOf(r, "", "s", "s"))
}

// begin opens a load with random options.
func (d *driver) begin() *openLoad {
	s := d.model.schema
	l := &openLoad{table: s, horizon: d.model.horizon}
	// A size of 1 flushes at every write, and 0, the default, only at the commit.
	l.options.MemtableSize = oneOf[int64](d.r, 1, 1, 300, 1000, 0)
	l.options.Columns = d.someColumns()
	if len(s.Key()) > 0 {
		l.options.UpdateOnly = d.r.IntN(10) == 0
		l.options.SkipUnchanged = d.r.IntN(3) == 0
		l.deleteShare = oneOf(d.r, 0, 0.2, 0.5, 0.2, 1)
	}
	d.sometimesReplace(&l.options)

	// The blocks are nullable throughout, since a delete has only its key and sequence value.
	fields := slices.DeleteFunc(s.Fields(), func(f block.Field) bool {
		return l.options.Columns != nil && !slices.Contains(l.options.Columns, f.Name)
	})
	var err error
	l.schema, err = shuffledNullable(d.r, fields)
	must(d.t, "making the schema of a load", err)
	if l.options.Replace || !d.beginPartialRows(l) {
		l.Load, err = d.engine.Begin(d.t.Context(), l.options)
	}
	must(d.t, "Begin", err)
	d.open = append(d.open, l)
	return l
}

// someColumns returns the columns of a partial update, or nil for a load of whole rows.
func (d *driver) someColumns() []string {
	if d.r.IntN(2) == 0 {
		return nil
	}
	s := d.model.schema
	names := slices.DeleteFunc(slices.Clone(s.Names()), func(name string) bool {
		// Keeping the second column leaves a table without a key at least one.
		return s.Index(name) != 1 && !slices.Contains(s.KeyNames(), name) && d.r.IntN(5) < 2
	})
	// Without a key, a missing NOT NULL column may fail a write, and the model expects
	// refusals only at the commit.
	isMissed := func(f block.Field) bool { return !f.Nullable && f.Default.IsNull() && !slices.Contains(names, f.Name) }
	if len(s.Key()) == 0 && slices.ContainsFunc(s.Fields(), isMissed) {
		return nil
	}
	return names
}

// sequenceValue rises slowly and scatters widely, so that ties and stale rows are common.
func (d *driver) sequenceValue(t column.Type) column.Value {
	const rowsPerRise, scatter = 16, 8
	return sequenceOf(t, d.sent/rowsPerRise+d.r.Int64N(scatter))
}

// sequenceOf returns a value of an integer or string type that sorts as n does.
func sequenceOf(t column.Type, n int64) column.Value {
	if isText(t) {
		return column.StringValue(fmt.Sprintf("%04d", n))
	}
	return column.IntValue(n)
}

// isText reports whether t is a string, or what that is widened to.
func isText(t column.Type) bool { return t.Kind() == column.String || t.Kind() == column.Binary }

// keyValue returns one column of the nth key. The values are those that an encoding of keys
// may get wrong: negative numbers, the empty string, zero bytes, prefixes of each other, and a few long ones.
func (d *driver) keyValue(t column.Type, n int) column.Value {
	keyColumns := len(d.model.schema.Key())
	switch {
	case !isText(t):
		return column.IntValue(int64(n/keyColumns - 3))
	case keyColumns == 1 && n%10 == 9:
		return column.StringValue(fmt.Sprint(strings.Repeat("l", longBytes/8), n))
	case keyColumns == 1:
		return column.StringValue(strings.Repeat("\x00", n%3) + strings.Repeat("long", n/3))
	default:
		return column.StringValue(strings.Repeat("\x00", n%2))
	}
}

// longBytes is the length of the few values that are far longer than the others.
const longBytes = 2000

// value returns one for a column of s, which is the table's schema at some version.
func (d *driver) value(s *block.Schema, name string, key int, isDelete, isLong bool) column.Value {
	at := s.Index(name)
	switch f := s.Field(at); {
	case slices.Contains(s.Key(), at):
		return d.keyValue(f.Type, key)
	case f.Nullable && d.r.IntN(6) == 0:
		return column.Value{}
	case at == s.Sequence():
		return d.sequenceValue(f.Type)
	case isDelete:
		return column.Value{}
	case isLong:
		return blocktest.LongValue(d.r, f.Type, longBytes)
	default:
		return blocktest.Value(d.r, f.Type)
	}
}

// send gives a load one block of up to eight rows, and notes them for the model.
func (d *driver) send(l *openLoad) {
	rows := make([]row, d.r.IntN(9))
	deletes := make([]bool, len(rows))
	hasLong := false
	knowsSchema := l.table == d.model.schema
	for i := range rows {
		d.sent++
		deletes[i] = d.r.Float64() < l.deleteShare
		o := op{values: make(map[string]column.Value), delete: deletes[i]}
		key := d.r.IntN(d.keys)
		// Long rows are a run of neighbouring keys, and a few scattered ones. A block has only
		// one, so that it still fits a small budget.
		isLong := !hasLong && (key < 3 || d.r.IntN(40) == 0)
		hasLong = hasLong || isLong
		for _, name := range l.schema.Names() {
			o.values[name] = d.value(l.table, name, key, o.delete, isLong)
		}
		if (l.options.SkipUnchanged || l.options.Replace) && !o.delete && knowsSchema && d.r.IntN(3) > 0 {
			d.repeatKnownRow(o, &hasLong)
		}
		for _, name := range l.schema.Names() {
			rows[i] = append(rows[i], o.values[name])
		}
		l.ops = append(l.ops, o)
	}
	if l.partial != nil {
		d.sendPartialRows(l, rows, deletes)
	} else {
		d.sendWholeRows(l, rows, deletes)
	}
	evolveOps(l.ops[len(l.ops)-len(rows):], l.table, d.model.schema)
}

func (d *driver) sendWholeRows(l *openLoad, rows []row, deletes []bool) {
	b, err := blocktest.Block(d.r, l.schema, rows)
	must(d.t, "making a block", err)
	defer b.Release()
	must(d.t, "Apply", l.Apply(d.t.Context(), b.View(), deletes))
}
