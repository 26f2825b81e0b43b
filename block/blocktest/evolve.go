package blocktest

import (
	"fmt"
	"math/rand/v2"

	"github.com/cowseg/cowseg/block"
	"github.com/cowseg/cowseg/column"
	"github.com/cowseg/cowseg/internal/widen"
)

// Evolve returns s after one change: a column is dropped, renamed, widened or added. A new name is
// often one that another column had before, as [Schema] names them.
func Evolve(r *rand.Rand, s *block.Schema) *block.Schema {
	for {
		f := s.Field(r.IntN(s.Len()))
		name := fmt.Sprint("c", r.IntN(s.Len()+1))
		var next *block.Schema
		var err error
		switch r.IntN(5) {
		case 0:
			next, err = s.Drop(f.Name)
		case 1:
			next, err = s.Rename(f.Name, name)
		case 2:
			next, err = s.Add(block.Field{Name: name, Type: oneOf(r, f.Type, Type(r, 1)), Nullable: true})
		default:
			next, err = s.Widen(f.Name, Wider(r, f.Type))
		}
		if err == nil {
			return next
		}
	}
}

// Wider returns a type that holds every value of t, or t itself if it finds none.
func Wider(r *rand.Rand, t column.Type) column.Type {
	switch t.Kind() {
	case column.List:
		return column.ListOf(Wider(r, t.Field(0).Type), true)
	case column.Map:
		entry := t.Field(0).Type
		return column.MapOf(entry.Field(0).Type, Wider(r, entry.Field(1).Type), true)
	case column.Struct:
		fields := t.Fields()
		at := r.IntN(len(fields))
		fields[at].Type = Wider(r, fields[at].Type)
		return column.StructOf(fields...)
	case column.Decimal:
		if more := 38 - t.Precision(); more > 0 {
			digits := 1 + r.IntN(more)
			return column.DecimalOf(t.Precision()+digits, t.Scale()+oneOf(r, 0, r.IntN(digits+1)))
		}
	}
	for range 200 {
		if u := Type(r, 0); !u.Equal(t) && widen.Allowed(t, u) {
			return u
		}
	}
	return t
}
