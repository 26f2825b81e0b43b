package run

import (
	"github.com/cowseg/cowseg/binlog"
	"github.com/cowseg/cowseg/block"
	"github.com/cowseg/cowseg/column"
	"github.com/cowseg/cowseg/flush/internal/sched"
	"github.com/cowseg/cowseg/internal/keycodec"
)

// Write writes the files of a sealed plan. It borrows given, which has the load's columns of
// each row that the plan writes, or of each of their parts, and is nil if there is none.
func (p *Plan) Write(t *sched.Task, room *sched.Room, given *block.Block) error {
	return p.write(t, room, given, nil)
}

// write is Write for rows that are either given, or whole and in the row groups after.
func (p *Plan) write(t *sched.Task, room *sched.Room, given *block.Block, after []rowGroup) error {
	// A partial update needs its old rows before it has any row to write.
	var old *block.Block
	if p.env.Rules.Partial {
		var err error
		old, err = p.env.FetchOld(t, p.old, p.oldKeys)
		if err != nil {
			return err
		}
		defer old.Release()
	}
	if given != nil {
		whole, err := p.afterImages(given, old)
		if err != nil {
			return err
		}
		defer whole.Release()
		after = p.env.rowGroupsOf(whole)
	}
	before, release, err := p.beforeImages(old)
	if err != nil {
		return err
	}
	defer release()
	tombstones, err := p.tombstones()
	if err != nil {
		return err
	}
	defer tombstones.Release()
	w := &writers{Plan: p, afterGroups: after, beforeGroups: before, tombstones: tombstones}
	return w.write(t, room)
}

// afterImages returns whole rows for the given ones. It borrows given and old.
func (p *Plan) afterImages(given, old *block.Block) (*block.Block, error) {
	rules := p.env.Rules
	if !rules.Partial {
		return given.Share(), nil
	}
	if rules.PartialRows {
		return p.assemble(given, old)
	}
	base, err := p.baseRows(old)
	if err != nil {
		return nil, err
	}
	// The old rows stay as they are, to be the before images, and every column that
	// the load leaves alone is shared with them.
	m := base.Mutate()
	defer m.Release()
	for i, name := range rules.Given.Names() {
		if at := rules.Schema.Index(name); at >= 0 { // or else it was dropped
			m.Edit().Replace(at, given.View().Column(i).Share())
		}
	}
	if rules.CarriesSequence {
		at := rules.Schema.Sequence()
		carried, err := keycodec.DecodeSequences(rules.Schema.Field(at).Type, p.carried)
		if err != nil {
			return nil, err
		}
		m.Edit().Replace(at, carried)
	}
	return m.Freeze()
}

// baseRows returns what each row of a partial update starts from: its old row, or
// the defaults.
func (p *Plan) baseRows(old *block.Block) (*block.Block, error) {
	const fromDefaults, fromOld = 0, 1 // the sources of the gather
	picks := make([]column.Pick, len(p.inherited))
	justOld := old != nil && old.Len() == len(p.inherited)
	for row, from := range p.inherited {
		justOld = justOld && int(from) == row
		picks[row] = column.Pick{Source: fromDefaults}
		if from >= 0 {
			picks[row] = column.Pick{Source: fromOld, Row: uint32(from)}
		}
	}
	if justOld { // the usual case: every row updates one that is there
		return old.Share(), nil
	}
	schema := p.env.OldSchema
	values := make([]column.Value, schema.Len())
	for i := range values {
		values[i] = schema.Field(i).Default
	}
	defaults, err := block.FromRows(schema, values)
	if err != nil {
		return nil, err
	}
	defer defaults.Release()
	sources := []block.View{defaults.View()}
	if old != nil {
		sources = append(sources, old.View())
	}
	return block.Gather(sources, picks)
}

// beforeImages returns the row groups that the change file holds of before images. old is
// the plan's old rows if they are fetched already, and must outlive the result.
func (p *Plan) beforeImages(old *block.Block) (groups []rowGroup, release func(), err error) {
	rules := p.env.Rules
	switch {
	case len(p.beforeOps) == 0, rules.Binlog == binlog.Linked:
		return nil, func() {}, nil
	case rules.Binlog == binlog.After:
		keys, err := rules.Schema.DecodeKeys(p.beforeKeys)
		return p.env.rowGroupsOf(keys), keys.Release, err
	}
	// In a full binlog the old rows of the plan are just those that it hides.
	if old != nil {
		return p.env.rowGroupsOf(old), func() {}, nil
	}
	groups, release = p.lazyBeforeImages()
	return groups, release, nil
}

// tombstones returns the key and sequence columns of the plan's tombstones, or nil.
func (p *Plan) tombstones() (*block.Block, error) {
	if len(p.tombstoneKeys) == 0 {
		return nil, nil
	}
	table := p.env.Rules.Schema
	sequence := table.Field(table.Sequence())
	s, err := table.Project(append(table.KeyNames(), sequence.Name)...)
	if err != nil {
		return nil, err
	}
	keys, err := table.DecodeKeys(p.tombstoneKeys)
	if err != nil {
		return nil, err
	}
	defer keys.Release()
	values, err := keycodec.DecodeSequences(sequence.Type, p.tombstoneSequences)
	if err != nil {
		return nil, err
	}
	var cols []*column.Column
	for i := range keys.Schema().Len() {
		cols = append(cols, keys.View().Column(i).Share())
	}
	return block.Of(s, append(cols, values)...)
}
