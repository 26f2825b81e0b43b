package flushtest

import (
	"fmt"
	"maps"
	"slices"

	"github.com/cowseg/cowseg/binlog"
	"github.com/cowseg/cowseg/block"
	"github.com/cowseg/cowseg/column"
	"github.com/cowseg/cowseg/flush"
)

// An op is one row of a load, by column name.
type op struct {
	values  map[string]column.Value
	delete  bool
	partial bool // it names its own columns
}

// A model is a table as the rules of a load define it, one row at a time. It shares
// no code with package flush. Its rows are never changed in place, so clones share them.
type model struct {
	schema     *block.Schema
	mode       binlog.Mode
	rows       map[string]row
	tombstones map[string]column.Value
	deletes    map[string]row // a delete of each key that ever had a tombstone; clones share it
	horizon    column.Value
	appended   int // numbers the rows of a table without a key
}

func newModel(s *block.Schema, mode binlog.Mode) *model {
	return &model{schema: s, mode: mode, rows: make(map[string]row), tombstones: make(map[string]column.Value), deletes: make(map[string]row)}
}

func (m *model) clone() *model {
	c := *m
	c.rows = maps.Clone(m.rows)
	c.tombstones = maps.Clone(m.tombstones)
	return &c
}

// keyOf returns the key of a row as text, which is empty if the table has no key.
func keyOf(s *block.Schema, values row) string {
	key := ""
	for _, at := range s.Key() {
		key += values[at].String() + ","
	}
	return key
}

// storedSequence returns the value that a row for this key must reach, or NULL.
func (m *model) storedSequence(key string) column.Value {
	if old, live := m.rows[key]; live && m.schema.Sequence() >= 0 {
		return old[m.schema.Sequence()]
	}
	if column.Compare(m.tombstones[key], m.horizon) >= 0 {
		return m.tombstones[key]
	}
	return column.Value{}
}

// rowOf returns the values of o in the table's order, with NULL for those that it lacks.
func (m *model) rowOf(o op) row {
	values := make(row, m.schema.Len())
	for i, name := range m.schema.Names() {
		values[i] = o.values[name]
	}
	return values
}

// appendedKey returns the key of the next row of a table without one. It is padded, so that the order
// of the keys is the order of arrival.
func (m *model) appendedKey() string {
	m.appended++
	return fmt.Sprintf("%09d", m.appended)
}

// apply applies one row to its key. It returns false, and changes nothing, if the row is stale.
func (m *model) apply(o op, partial bool) (key string, applied bool) {
	next := m.rowOf(o)
	key = keyOf(m.schema, next)
	if key == "" {
		key = m.appendedKey()
	}

	old, live := m.rows[key]
	sequence := m.schema.Sequence()
	stored := m.storedSequence(key)
	for i, f := range m.schema.Fields() {
		_, given := o.values[f.Name]
		switch {
		case given && i == sequence && column.Compare(next[i], stored) < 0:
			return key, false
		case given:
		case i == sequence && (live || o.delete || !stored.IsNull()):
			// A load without the sequence column keeps the stored value, even that of a
			// tombstone. Only a row that is new in every way takes the default.
			next[i] = stored
		case live && partial:
			next[i] = old[i]
		default:
			next[i] = f.Default
		}
	}

	delete(m.rows, key)
	delete(m.tombstones, key)
	if !o.delete {
		m.rows[key] = next
	} else if sequence >= 0 {
		m.tombstones[key] = next[sequence]
		m.deletes[key] = next
	}
	return key, true
}

// An outcome is what the commit of a load must give.
type outcome struct {
	next    *model
	records map[string][]Record // by key
	counts  Counts
	// If there are refusals, the commit must fail with one of them and change nothing.
	refusals []error
}

// load returns the outcome of committing these rows now. It leaves m as it is.
func (m *model) load(options LoadOptions, ops []op) outcome {
	out := outcome{next: m.clone(), records: make(map[string][]Record), counts: Counts{Rows: int64(len(ops))}}
	touched := make(map[string]bool)
	if options.Replace {
		clear(out.next.rows)
		clear(out.next.tombstones)
		for key := range m.rows {
			touched[key] = true
		}
	}
	for _, o := range ops {
		if key, applied := out.next.apply(o, options.Columns != nil || o.partial); applied {
			touched[key] = true
		} else {
			out.counts.Stale++
		}
	}

	// All else is judged on the net change of each key, not on the rows that led to it.
	for key := range touched {
		before := m.rows[key]
		after := out.next.rows[key]
		for i, v := range after {
			if v.IsNull() && !m.schema.Field(i).Nullable {
				out.refusals = append(out.refusals, flush.ErrIncomplete)
			}
		}
		switch {
		case before == nil && after == nil:
			continue
		case before == nil:
			out.counts.Inserted++
			if options.UpdateOnly {
				out.refusals = append(out.refusals, flush.ErrNewKey)
			}
		case after == nil:
			out.counts.Deleted++
		case (options.SkipUnchanged || options.Replace) && slices.EqualFunc(before, after, column.Value.Equal):
			out.counts.Unchanged++
			continue
		default:
			out.counts.Updated++
		}
		out.records[key] = m.records(before, after)
	}
	return out
}

// records returns what a reader of the binlog gets for one key. A nil row is an absent one.
func (m *model) records(before, after row) []Record {
	beforeImages := m.mode != binlog.After
	switch {
	case before == nil:
		return []Record{{binlog.Insert, after}}
	case after != nil && beforeImages:
		return []Record{{binlog.UpdateBefore, before}, {binlog.UpdateAfter, after}}
	case after != nil:
		return []Record{{binlog.UpdateAfter, after}}
	case beforeImages || len(m.schema.Key()) == 0:
		return []Record{{binlog.Delete, before}}
	}
	keyOnly := make(row, len(before))
	for _, at := range m.schema.Key() {
		keyOnly[at] = before[at]
	}
	return []Record{{binlog.Delete, keyOnly}}
}
