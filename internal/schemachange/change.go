// Package schemachange compares two schemas of one table, and takes names, keys and rows
// from the one to the other. A column's identity is its id, never its name or its place.
package schemachange

import (
	"fmt"
	"slices"

	"github.com/cowseg/cowseg/block"
	"github.com/cowseg/cowseg/flush"
)

// Change leads from one schema of a table to another. It is safe for concurrent use.
//
// The columns that only records of change have are no part of either schema. Their ids mean
// nothing: a file gives _change_type the id that the table gives its next column.
type Change struct {
	was, now *block.Schema
	byID     map[int]int // the places of now's columns; nil if the schemas are one
}

// Between returns the change from was to now.
func Between(was, now *block.Schema) Change {
	c := Change{was: was, now: now}
	if was == now {
		return c
	}
	c.byID = make(map[int]int, now.Len())
	for i := range now.Len() {
		if f := now.Field(i); !isReserved(f) {
			c.byID[f.ID] = i
		}
	}
	return c
}

func isReserved(f block.Field) bool {
	return f.Name == block.ChangeType || f.Name == block.CommitVersion || f.Name == block.CommitTimestamp
}

// Follow returns what has become of the column that had this name, or false if it is gone or
// never was.
func (c Change) Follow(name string) (block.Field, bool) {
	at := c.was.Index(name)
	if at < 0 || isReserved(c.was.Field(at)) {
		return block.Field{}, false
	}
	if c.was == c.now {
		return c.now.Field(at), true
	}
	return c.withID(c.was.Field(at).ID)
}

// withID returns the column of the new schema that has an id.
func (c Change) withID(id int) (block.Field, bool) {
	at, kept := c.byID[id]
	if !kept {
		return block.Field{}, false
	}
	return c.now.Field(at), true
}

// FollowNames returns the new names of those of these columns that are left.
func (c Change) FollowNames(names []string) (followed []string) {
	for _, name := range names {
		if f, ok := c.Follow(name); ok {
			followed = append(followed, f.Name)
		}
	}
	return followed
}

// Added returns the columns that are new.
func (c Change) Added() []block.Field { return Between(c.now, c.was).Dropped() }

// Dropped returns the columns that are gone.
func (c Change) Dropped() []block.Field {
	return c.selectOld(func(_, _ block.Field, kept bool) bool { return !kept })
}

// Altered returns the columns that are gone, renamed or widened, as they were.
func (c Change) Altered() []block.Field {
	return c.selectOld(func(was, now block.Field, kept bool) bool {
		return !kept || was.Name != now.Name || !was.Type.Equal(now.Type)
	})
}

func (c Change) selectOld(wanted func(was, now block.Field, kept bool) bool) (fields []block.Field) {
	if c.was == c.now {
		return nil
	}
	for i := range c.was.Len() {
		was := c.was.Field(i)
		now, kept := c.withID(was.ID)
		if !isReserved(was) && wanted(was, now, kept) {
			fields = append(fields, was)
		}
	}
	return fields
}

// Clash says why a reader that matches columns by name would misread data of the old schema under
// the new one. It returns nil if columns were only added and dropped, and no name has come back.
func (c Change) Clash() error {
	for _, was := range c.Altered() {
		if clash := ClashOf(was, c.now); clash != nil {
			return clash
		}
	}
	return nil
}

// ClashOf is [Change.Clash] for one column as it once was.
func ClashOf(was block.Field, now *block.Schema) error {
	fields := now.Fields()
	at := slices.IndexFunc(fields, func(f block.Field) bool { return f.ID == was.ID && !isReserved(f) })
	switch {
	case at < 0 && now.Index(was.Name) >= 0:
		return fmt.Errorf("column %q was dropped, and its name given to another", was.Name)
	case at < 0:
		return nil
	case fields[at].Name != was.Name:
		return fmt.Errorf("column %q was renamed to %q", was.Name, fields[at].Name)
	case !fields[at].Type.Equal(was.Type):
		return fmt.Errorf("column %q was widened from %v to %v", was.Name, was.Type, fields[at].Type)
	}
	return nil
}

// Conflict is Clash as the error of a load that began under the old schema.
func (c Change) Conflict() error {
	if clash := c.Clash(); clash != nil {
		return fmt.Errorf("%w: since the load began, %w", flush.ErrConflict, clash)
	}
	return nil
}
