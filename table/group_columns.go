package table

import (
	"slices"
	"strings"

	"github.com/cowseg/cowseg/block"
	"github.com/cowseg/cowseg/internal/schemachange"
	"github.com/cowseg/cowseg/table/internal/versions"
)

// rowsUnder returns a call's rows with the names and types of def. madeFor is that of ApplyAs, or
// nil. It borrows rows, and the caller owns the result.
func (g *Group) rowsUnder(def versions.Definition, madeFor *block.Schema, rows block.View) (*block.Block, error) {
	if madeFor != nil {
		return schemachange.Between(madeFor, def.Schema).Rows(rows)
	}
	if def.Schema == g.schema {
		return rows.Share(), nil
	}
	return schemachange.Between(g.schema, def.Schema).RowsBy(rows, func(f block.Field) (block.Field, bool) {
		if at := def.Schema.Index(f.Name); at >= 0 && def.Schema.Field(at).Type.Equal(f.Type) {
			return def.Schema.Field(at), true
		}
		// The sender may not have heard of an alter that committed while the group was open.
		for _, former := range slices.Backward(def.Former) {
			if former.Until > g.version && strings.EqualFold(former.Name, f.Name) && former.Type.Equal(f.Type) {
				return block.Field{ID: former.ID}, true
			}
		}
		return f, false
	})
}

// rowsFor returns the rows of c for a load, which may have begun on a later schema than they were
// checked against. The caller owns the result.
func (g *Group) rowsFor(l *Load, c *groupCall) (*block.Block, error) {
	// The sender may have known of an alter before this handle did, so its names are read anew.
	if l.Schema() != c.schema {
		if rows, err := g.checkAgainst(l.begun.Def, c.madeFor, c.rows, c.deletes); err == nil {
			return rows, nil
		}
	}
	// A call that has passed the check must not fail the others.
	return schemachange.Between(c.schema, l.Schema()).Rows(c.checked)
}
