package run

import (
	"context"
	"fmt"
	"slices"

	"github.com/cowseg/cowseg/binlog"
	"github.com/cowseg/cowseg/block"
	"github.com/cowseg/cowseg/flush/internal/loadfiles"
	"github.com/cowseg/cowseg/flush/internal/meter"
	"github.com/cowseg/cowseg/flush/internal/resolve"
	"github.com/cowseg/cowseg/flush/internal/sched"
	"github.com/cowseg/cowseg/internal/loadcolumns"
	"github.com/cowseg/cowseg/segment"
)

// History is one version of the table.
type History interface {
	// Lookup finds ascending keys. It sets stored[i], which is nil, if the table holds
	// anything for keys[i]. The sizes of the rows matter only if sized is set.
	Lookup(ctx context.Context, keys [][]byte, stored []*resolve.Stored, sized bool) error
	// PlanFetch returns the Fetcher of rows that Lookup found. byColumn says that fetching
	// them a column at a time costs no more than all at once.
	PlanFetch(rows []resolve.RowID) (fetch Fetcher, byColumn bool)
}

// A Fetcher returns some columns of its rows, as a block that the caller releases.
type Fetcher func(ctx context.Context, columns *block.Schema) (*block.Block, error)

// Output is where and how a load writes its files.
type Output struct {
	Files           *loadfiles.Files
	Meter           *meter.Meter
	Segment, Change segment.Options
	// WriteOnce means that there is a binlog, and that its after images are the segment.
	WriteOnce bool
}

// Env is all that is needed to write the runs of one load against one version of the
// table. It is immutable.
type Env struct {
	Output
	Rules   *resolve.Rules
	history History
	*layout
}

// A layout is what follows from the table's schema, and takes time to work out.
type layout struct {
	// OldSchema is the table's with every column nullable, since a row is NULL in the
	// columns that were added after it was written.
	OldSchema                     *block.Schema
	segmentEncoder, changeEncoder *segment.Encoder
}

// NewEnv returns the Env of a load that begins. It has no History yet; see [Env.With].
func NewEnv(out Output, rules *resolve.Rules) (*Env, error) {
	e := &Env{Output: out, Rules: rules, layout: new(layout)}
	var err error
	e.OldSchema, err = loadcolumns.AllNullable(rules.Schema.Fields())
	if err != nil {
		return nil, err
	}
	e.segmentEncoder, err = segment.NewEncoder(rules.Schema, out.Segment)
	if err != nil {
		return nil, err
	}
	e.changeEncoder, err = segment.NewEncoder(binlog.FileSchema(rules.Schema, rules.Binlog), out.Change)
	if err != nil {
		return nil, err
	}
	return e, nil
}

// Against returns the Env of the same load for a later version of the table. It has no
// History yet.
func (e *Env) Against(rules *resolve.Rules) (*Env, error) {
	if !rules.Schema.Identical(e.Rules.Schema) {
		out := e.Output
		out.Segment = withoutDropped(out.Segment, rules.Schema)
		return NewEnv(out, rules)
	}
	return &Env{Output: e.Output, Rules: rules, layout: e.layout}, nil
}

// withoutDropped returns opts without the indexes and statistics of columns that schema lacks.
func withoutDropped(opts segment.Options, schema *block.Schema) segment.Options {
	for _, names := range []*[]string{&opts.Indexes, &opts.Blooms, &opts.Statistics} {
		*names = slices.DeleteFunc(slices.Clone(*names), func(name string) bool { return schema.Index(name) < 0 })
	}
	return opts
}

// With returns e with the History that keys are looked up in: that of one tablet, or of more.
func (e *Env) With(history History) *Env {
	with := *e
	with.history = history
	return &with
}

// copiesAfterImages reports whether change files hold the after images themselves.
func (e *Env) copiesAfterImages() bool { return e.Rules.Binlog != binlog.Off && !e.WriteOnce }

// sharesPages reports whether they do, and in the very pages of the segment.
func (e *Env) sharesPages() bool {
	return e.copiesAfterImages() && e.Change.Codec == e.Segment.Codec && e.Change.PageRows == e.Segment.PageRows
}

// encodesTwice reports whether they do, in pages of their own.
func (e *Env) encodesTwice() bool { return e.copiesAfterImages() && !e.sharesPages() }

// GathersAtOnce reports whether a flush copies all its rows into key order before it
// encodes any. It does if they have to be completed, or if each column is encoded twice.
func (e *Env) GathersAtOnce() bool {
	return !e.Rules.GivesRowsAsStored() || e.encodesTwice()
}

// LookupKeys is the most keys that a History is asked for at once.
const LookupKeys = 16 << 10

// Lookup returns, for each key, what is stored or nil, in the memory of dst.
func (e *Env) Lookup(t *sched.Task, keys [][]byte, dst []*resolve.Stored) ([]*resolve.Stored, error) {
	return e.lookup(t, keys, dst, e.Rules.MayNeedOldRows())
}

// LookupSized is Lookup for a caller that may fetch the rows, whether or not the load needs them.
func (e *Env) LookupSized(t *sched.Task, keys [][]byte) ([]*resolve.Stored, error) {
	return e.lookup(t, keys, nil, true)
}

func (e *Env) lookup(t *sched.Task, keys [][]byte, dst []*resolve.Stored, sized bool) ([]*resolve.Stored, error) {
	dst = append(dst[:0], make([]*resolve.Stored, len(keys))...)
	if len(keys) == 0 || !e.Rules.Keyed {
		return dst, nil
	}
	if err := t.Wait(func() error { return e.history.Lookup(t.Context(), keys, dst, sized) }); err != nil {
		return nil, fmt.Errorf("looking up keys: %w", err)
	}
	return dst, nil
}
