package flush

import (
	"fmt"
	"slices"

	"github.com/cowseg/cowseg/block"
	"github.com/cowseg/cowseg/column"
	"github.com/cowseg/cowseg/internal/widen"
)

// Evolve returns the layout that puts every row where l does, once the table's schema was has become
// now. It follows renamed columns. It refuses a change that drops a column of l, or that widens one
// in a way that would move rows, such as an integer to a decimal. A key cannot be widened so.
func (l Layout) Evolve(was, now *block.Schema) (Layout, error) {
	var err error
	if l.PartitionBy != "" {
		l.PartitionBy, err = followColumn(was, now, l.PartitionBy, l.Unit != ByValue)
		if err != nil {
			return Layout{}, fmt.Errorf("the partitions: %w", err)
		}
	}
	l.BucketBy = slices.Clone(l.BucketBy)
	for i, name := range l.BucketBy {
		l.BucketBy[i], err = followColumn(was, now, name, false)
		if err != nil {
			return Layout{}, fmt.Errorf("the buckets: %w", err)
		}
	}
	return l, l.Check(now)
}

// followColumn returns the name that a column of a layout has now. byPeriod says that only the
// period of its values matters, which a finer unit keeps.
func followColumn(was, now *block.Schema, name string, byPeriod bool) (string, error) {
	at, err := was.Find(name)
	if err != nil {
		return "", err
	}
	old := was.Field(at)
	fields := now.Fields()
	successor := slices.IndexFunc(fields, func(f block.Field) bool { return was.Locate(f) == at })
	if successor < 0 {
		return "", fmt.Errorf("column %q cannot be dropped, since it says which tablet a row is in", old.Name)
	}
	f := fields[successor]
	staysPut := widen.KeepsValues(old.Type, f.Type) || byPeriod && f.Type.Kind() == column.Timestamp
	if !f.Reads(old.Type) || !staysPut {
		return "", fmt.Errorf("column %q cannot go from %v to %v, since rows would move to other tablets", old.Name, old.Type, f.Type)
	}
	if f.Name == old.Name {
		return name, nil // as the layout spells it
	}
	return f.Name, nil
}
