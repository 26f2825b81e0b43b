package flushtest

import (
	"slices"

	"github.com/cowseg/cowseg/column"
)

// repeatKnownRow gives o the values that its key has in the table, or that an open load has sent for it.
// The row may then be unchanged when it is flushed, when it is committed, at both times or at neither.
// It takes a long row only if the block has none yet.
func (d *driver) repeatKnownRow(o op, hasLong *bool) {
	s := d.model.schema
	key := keyOf(s, d.model.rowOf(o))
	known := d.model.rows[key]
	if d.r.IntN(3) == 0 {
		for _, sent := range d.anyOpen().ops {
			if values := d.model.rowOf(sent); !sent.delete && keyOf(s, values) == key {
				known = values
			}
		}
	}
	isLong := slices.ContainsFunc(known, func(v column.Value) bool { return len(v.String()) > longBytes/2 })
	if known == nil || isLong && *hasLong {
		return
	}
	*hasLong = *hasLong || isLong
	for name := range o.values {
		at := s.Index(name)
		if s.Field(at).Nullable || !known[at].IsNull() { // the other load may lack the column
			o.values[name] = known[at]
		}
	}
}
