package input

import (
	"cmp"
	"slices"

	"github.com/cowseg/cowseg/cmd/cowseg/internal/input/convert"
	"github.com/cowseg/cowseg/cmd/cowseg/internal/input/literal"
	"github.com/cowseg/cowseg/column"
	"github.com/cowseg/cowseg/internal/datetime"
)

// styler gives the style of one of a file's columns.
type styler func(*literal.Guess) literal.Style

// styles ranks the evidence for how numbers and dates are spelled: the options, then
// a column's own values, then the other columns if they agree. Only the values of CSV
// are evidence of a decimal mark.
func (f *File) styles() styler {
	given := literal.Style{Mark: f.opts.Mark, Order: f.opts.DateOrder, FirstYear: f.opts.FirstYear, KnownZone: f.opts.Zone != nil}
	if f.opts.Exact || f.opts.Dialect.Dump != 0 {
		given.Mark = cmp.Or(given.Mark, literal.Point)
	}
	if f.opts.Exact || f.shape == nil {
		return func(*literal.Guess) literal.Style { return given }
	}
	var marks []literal.Mark
	var orders []datetime.Order
	for _, field := range f.shape.fields {
		marks = append(marks, field.guess.Style().Mark)
		orders = append(orders, field.guess.Style().Order)
	}
	others := literal.Style{Mark: agreed(marks), Order: agreed(orders)}
	given.Wary = f.separator == ";"
	if f.separator == "," && slices.Contains(marks, literal.Point) {
		given.Mark = cmp.Or(given.Mark, literal.Point) // "1,2" is then a list, not a number
	}
	return func(g *literal.Guess) literal.Style {
		own := g.Style()
		s := given
		s.Order = cmp.Or(given.Order, own.Order, others.Order)
		if f.separator != "" {
			s.Mark = cmp.Or(given.Mark, own.Mark, others.Mark)
		}
		return s
	}
}

// agreed returns the value that all share which are not zero, and otherwise zero.
func agreed[T ~uint8](values []T) T {
	first := cmp.Or(values...)
	if slices.ContainsFunc(values, func(v T) bool { return v != 0 && v != first }) {
		return 0
	}
	return first
}

// shapeOf returns what this file's values for a target look like.
func (f *File) shapeOf(to *target) *shape {
	if f.shape == nil || to.source < 0 || to.source >= len(f.shape.fields) {
		return new(shape)
	}
	return f.shape.fields[to.source]
}

// plan says how to read a target.
func (f *File) plan(to *target, style styler) *convert.Plan {
	var inferred *shape
	if f.inference != nil && f.shape != nil {
		inferred = f.inference.shapes[to.Name]
	}
	p := planTree(to.Type, f.opts.rules(), style, f.shapeOf(to), inferred, f.binding.sampled)
	if !f.opts.PartialRows { // in which an absent value is for the load to fill in
		p.Default = to.Default
	}
	p.Key = to.key
	return p
}

// planTree plans a type and its children. inferred is the shape that the type
// was inferred from, or nil.
func planTree(t column.Type, rules convert.Rules, style styler, own, inferred *shape, sampled bool) *convert.Plan {
	p := &convert.Plan{Rules: rules, Style: style(&own.guess), Inferred: inferred != nil}
	p.Unseen = sampled && inferred != nil && !inferred.seen()
	if t.Kind() != column.List && t.Kind() != column.Struct {
		return p
	}
	rules.Nulls = nil // --null is for whole values, not for their parts
	for i := range t.NumFields() {
		var from *shape
		if inferred != nil {
			from = inferred.child(t, i)
		}
		p.Children = append(p.Children, planTree(t.Field(i).Type, rules, style, own.child(t, i), from, sampled))
	}
	return p
}
