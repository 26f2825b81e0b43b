package testkit

import (
	"github.com/cowseg/cowseg/block"
	"github.com/cowseg/cowseg/internal/widen"
)

// EvolveRows returns rows of the schema was as they are in its later version now, one value at a time.
func EvolveRows(rows []Row, was, now *block.Schema) []Row {
	out := make([]Row, len(rows))
	for i := range out {
		out[i] = make(Row, now.Len())
	}
	for to, f := range now.Fields() {
		for from, old := range was.Fields() {
			for i := 0; old.ID == f.ID && i < len(rows); i++ {
				out[i][to] = widen.Value(rows[i][from], old.Type, f.Type)
			}
		}
	}
	return out
}
