package flush

import (
	"errors"
	"fmt"
	"slices"

	"github.com/cowseg/cowseg/block"
)

// checkCarriesOver returns an ErrConflict unless the files of a load that were written under the
// schema was can join a table of the schema now. They can if columns were only dropped, and nullable
// ones added under names that was does not have.
func checkCarriesOver(was, now *block.Schema) error {
	if now == was {
		return nil
	}
	if err := whyNotCarriedOver(was, now); err != nil {
		return fmt.Errorf("%w: its schema is not the load's: %w", ErrConflict, err)
	}
	return nil
}

var errOtherSchema = errors.New("they differ by more than added nullable columns and dropped ones")

func whyNotCarriedOver(was, now *block.Schema) error {
	if now == nil || was.Evolved() && !now.Evolved() || !now.SameKey(was) || (now.Sequence() < 0) != (was.Sequence() < 0) {
		return errOtherSchema
	}
	kept := 0
	for i, f := range now.Fields() {
		at := was.Locate(f)
		if at < 0 {
			if was.Index(f.Name) >= 0 {
				return fmt.Errorf("the name %q was given to another column", f.Name)
			}
			// The rows that are written already are NULL in an added column.
			if !f.Nullable || !f.Default.IsNull() || now.Evolved() && f.ID <= was.LastID() {
				return errOtherSchema
			}
			continue
		}
		old := was.Field(at)
		switch {
		case old.Name != f.Name:
			return fmt.Errorf("column %q was renamed to %q", old.Name, f.Name)
		case !old.Type.Equal(f.Type):
			return fmt.Errorf("column %q went from %v to %v", f.Name, old.Type, f.Type)
		case old.Nullable != f.Nullable || !old.Default.Equal(f.Default) || (i == now.Sequence()) != (at == was.Sequence()):
			return errOtherSchema
		case !now.Evolved() && at != i:
			return errOtherSchema
		}
		kept++
	}
	if kept < was.Len() && !now.Evolved() {
		return errOtherSchema
	}
	return nil
}

// schemasWith returns the schemas of s and one more, if the load can be carried over to that from each
// of them. To ask only the latest would miss a name that was dropped before it and has come back since.
func (s *settlement) schemasWith(now *block.Schema) ([]*block.Schema, error) {
	for _, was := range s.schemas {
		if err := checkCarriesOver(was, now); err != nil {
			return nil, err
		}
	}
	if now.Identical(s.schemas[len(s.schemas)-1]) {
		return s.schemas, nil
	}
	return append(slices.Clip(s.schemas), now), nil
}

// firstSchemas returns those that a load knows when it begins, oldest first.
func (o *Options) firstSchemas() []*block.Schema {
	schemas := []*block.Schema{o.Schema, o.History.Schema()}
	if o.UnchangedSince != nil {
		schemas = slices.Insert(schemas, 0, o.UnchangedSince.Schema())
	}
	return slices.Compact(schemas)
}

// lostAColumn reports whether now, to which was carries over, lacks one of its columns.
func lostAColumn(was, now *block.Schema) bool {
	return was != now && slices.ContainsFunc(was.Names(), func(name string) bool { return now.Index(name) < 0 })
}
