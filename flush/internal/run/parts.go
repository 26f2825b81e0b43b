package run

import (
	"fmt"

	"github.com/cowseg/cowseg/block"
	"github.com/cowseg/cowseg/column"
	"github.com/cowseg/cowseg/flush/internal/resolve"
	"github.com/cowseg/cowseg/internal/columnset"
	"github.com/cowseg/cowseg/internal/keycodec"
)

// In a load of partial rows, a new row is put together from several of the load's rows: its parts.
// Wherever the load's rows are given to a plan, there is then one for each part, in order.

// A plannedPart is a part of one of the rows that a plan writes.
type plannedPart struct {
	columns columnset.Set
	of      uint32 // that row of the segment
}

// addParts notes the parts of the row that the plan has just gained.
func (p *Plan) addParts(parts []resolve.Part) {
	for _, part := range parts {
		p.parts = append(p.parts, plannedPart{columns: part.Columns, of: uint32(len(p.after) - 1)})
		p.partRows = append(p.partRows, part.Row)
	}
}

// park keeps aside the rows of a key: its winner, or every partial row that sets a column.
func (p *Plan) park(number uint32, in *resolve.Intent) {
	if !p.env.Rules.PartialRows {
		p.parked = append(p.parked, number)
		return
	}
	for i := range in.Steps {
		if step := &in.Steps[i]; !step.Columns.IsEmpty() {
			p.parked = append(p.parked, step.Row)
		}
	}
}

// selectRows returns rows of the memtable. They are named by their keys, unless they are partial rows.
func (f *Flush) selectRows(numbers []uint32) (Selection, error) {
	if f.Env.Rules.PartialRows {
		return f.Rows.SelectRows(numbers)
	}
	return f.Rows.Select(numbers)
}

// gather returns what selectRows does, as one block.
func (f *Flush) gather(numbers []uint32) (*block.Block, error) {
	rows, err := f.selectRows(numbers)
	if err != nil {
		return nil, err
	}
	defer rows.Release()
	return rows.Block()
}

// assemble is afterImages for partial rows.
func (p *Plan) assemble(given, old *block.Block) (*block.Block, error) {
	schema := p.env.OldSchema
	picks := make([]column.Pick, len(p.inherited))
	cols := make([]*column.Column, schema.Len())
	for i, field := range schema.Fields() {
		var err error
		if i == p.env.Rules.Schema.Sequence() && p.env.Rules.MayCarrySequence {
			cols[i], err = keycodec.DecodeSequences(field.Type, p.carried)
		} else {
			cols[i], err = p.assembleColumn(i, given, old, picks)
		}
		if err != nil {
			releaseAll(cols)
			return nil, fmt.Errorf("column %q: %w", field.Name, err)
		}
	}
	return block.Of(schema, cols...)
}

// assembleColumn returns one column of the after images. picks is scratch space, one for each row.
func (p *Plan) assembleColumn(col int, given, old *block.Block, picks []column.Pick) (*column.Column, error) {
	field := p.env.OldSchema.Field(col)
	byDefault, err := defaultOf(field)
	if err != nil {
		return nil, err
	}
	defer byDefault.Release()
	sources := []column.View{byDefault.View()}
	clear(picks)

	// A row starts from its old value, if it inherits one.
	if old != nil {
		for row, from := range p.inherited {
			if from >= 0 {
				picks[row] = column.Pick{Source: uint32(len(sources)), Row: uint32(from)}
			}
		}
		sources = append(sources, old.View().Column(col))
	}

	// The part that has the column, if any, overrules that.
	if at := p.env.Rules.Given.Index(field.Name); at >= 0 {
		for i, part := range p.parts {
			if part.columns.Has(at) {
				picks[part.of] = column.Pick{Source: uint32(len(sources)), Row: uint32(i)}
			}
		}
		sources = append(sources, given.View().Column(at))
	}

	// As a rule a column is set by every row or by none, and so need not be copied.
	if whole := sources[picks[0].Source]; whole.Len() == len(picks) && inOrder(picks) {
		return whole.Share(), nil
	}
	return column.Gather(sources, picks)
}

// defaultOf returns a column of one row, which holds the default of field.
func defaultOf(field block.Field) (*column.Column, error) {
	m := column.New(field.Type)
	defer m.Release()
	if err := m.Edit().Append(field.Default); err != nil {
		return nil, err
	}
	return m.Freeze()
}

// inOrder reports whether picks are the first rows of one source.
func inOrder(picks []column.Pick) bool {
	for row, pick := range picks {
		if pick.Source != picks[0].Source || int(pick.Row) != row {
			return false
		}
	}
	return true
}

// partRowsOf returns the rows of the memtable that are the parts of some updates.
func partRowsOf(updates []Update) (rows []uint32) {
	for i := range updates {
		for _, part := range updates[i].Intent.Parts {
			rows = append(rows, part.Row)
		}
	}
	return rows
}
