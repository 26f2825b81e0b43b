package table

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cowseg/cowseg/block"
	"github.com/cowseg/cowseg/column"
	"github.com/cowseg/cowseg/internal/loadcolumns"
	"github.com/cowseg/cowseg/table/internal/versions"
)

// GroupOptions say when a group commits. The zero value works.
type GroupOptions struct {
	// MaxBytes bounds the rows of one commit. A larger call is a commit of its own.
	// The default is 16 MiB.
	MaxBytes int64
	// MaxDelay is how long after a commit the next one waits for that commit's
	// senders to call again. It starts as soon as they all have, so a lone sender
	// never waits. The default is 2 ms.
	MaxDelay time.Duration
}

const (
	defaultGroupBytes = 16 << 20
	defaultGroupDelay = 2 * time.Millisecond

	// withdrawalGrace is how long a call whose context has ended lets its load go on.
	// Calling a load off makes its other senders start again, and then miss their own
	// deadlines, so that is done only to a load that seems stuck.
	withdrawalGrace = time.Second
)

var errGroupClosed = fmt.Errorf("the group is %w", ErrClosed)

// Group gathers the calls of many senders into one load, so that they share the
// cost of a commit. While one load commits, the calls for the next one gather.
// Each call is whole or absent, and calls apply in the order in which they join.
//
// Its methods are safe for concurrent use. It must be closed, unless its table is.
// docs/groups.md is the manual.
type Group struct {
	table   *Table
	opts    GroupOptions
	schema  *block.Schema // the table's when the group was made
	version int64         // that had it
	checker atomic.Pointer[callChecker]

	ended   context.Context // done once the group or the table is closed, with the cause
	end     context.CancelCauseFunc
	joined  chan struct{} // holds a token if a call has joined since run last looked
	stopped chan struct{} // closed once run has answered every call

	mu           sync.Mutex
	waiting      []*groupCall // not yet taken for a load, oldest first
	waitingBytes int64
}

// groupCall is one call of Apply. It borrows the caller's rows until it is answered.
type groupCall struct {
	rows    block.View
	madeFor *block.Schema // that of ApplyAs
	deletes []bool
	size    int64

	// checked is rows as they passed the check, under the table's schema of that moment.
	checked block.View
	schema  *block.Schema

	ctx context.Context // the caller's
	// withdrawn ends withdrawalGrace after ctx, and calls off the load that holds the call.
	withdrawn context.Context

	answered chan struct{} // closed once version and err are set
	version  int64
	err      error
}

// callChecker checks calls against one schema of the table.
type callChecker struct {
	schema  *block.Schema
	columns *loadcolumns.Set
}

// NewGroup starts a group. It reads and writes nothing until it gets a call.
func (t *Table) NewGroup(opts GroupOptions) (*Group, error) {
	if opts.MaxBytes < 0 || opts.MaxDelay < 0 {
		return nil, errors.New("GroupOptions.MaxBytes and GroupOptions.MaxDelay cannot be negative")
	}
	opts.MaxBytes = cmp.Or(opts.MaxBytes, defaultGroupBytes)
	opts.MaxDelay = cmp.Or(opts.MaxDelay, defaultGroupDelay)
	ctx, leave, err := t.enter(context.Background())
	if err != nil {
		return nil, err
	}
	v := t.versions.Seen()
	g := &Group{table: t, opts: opts, schema: v.Def.Schema, version: v.Number(), joined: make(chan struct{}, 1), stopped: make(chan struct{})}
	g.ended, g.end = context.WithCancelCause(ctx)
	go func() {
		defer leave()
		defer close(g.stopped)
		g.run()
	}()
	return g, nil
}

// Write is [Group.Apply] for rows that are all writes.
func (g *Group) Write(ctx context.Context, rows block.View) (version int64, err error) {
	return g.Apply(ctx, rows, nil)
}

// Delete is [Group.Apply] for rows that are all deletes. They need only the key,
// and the sequence column if the table has one.
func (g *Group) Delete(ctx context.Context, rows block.View) (version int64, err error) {
	return g.Apply(ctx, rows, slices.Repeat([]bool{true}, rows.Len()))
}

// Apply deletes the rows for which deletes is true and writes the others; nil
// means that all are writes. It borrows both, and returns once the rows are
// durable, with the version that holds them. With no rows it commits nothing, and
// returns the newest version seen.
//
// The rows are checked as [Load.Apply] checks them, and bad ones fail only this
// call. A sender need not know of an alter after NewGroup. A column that was added may be left
// out, and is then NULL. A name and type that the table no longer has mean the column that last had
// them, and its values are ignored if it was dropped.
//
// After any error but ErrUnknownOutcome the table holds no part of the call. If
// ctx ends while the call waits for a load, it fails at once. If its load has
// begun, Apply waits for the outcome, which may be success. A load that has not
// sent its commit a second later starts again without the call.
func (g *Group) Apply(ctx context.Context, rows block.View, deletes []bool) (version int64, err error) {
	return g.ApplyAs(ctx, nil, rows, deletes)
}

// ApplyAs is [Group.Apply] for rows whose names mean the columns of schema, which [Table.Schema]
// gave at some time. They reach those columns even if an alter has given the names to others since.
// With a nil schema it is Apply.
func (g *Group) ApplyAs(ctx context.Context, schema *block.Schema, rows block.View, deletes []bool) (version int64, err error) {
	if err := cmp.Or(g.closedErr(), context.Cause(ctx)); err != nil {
		return 0, err
	}
	if rows.Len() == 0 && len(deletes) == 0 {
		return g.table.Version(), nil
	}
	checked, against, err := g.check(ctx, schema, rows, deletes)
	if err != nil {
		return 0, err
	}
	defer checked.Release()

	withdrawn, withdraw := context.WithCancel(context.Background())
	defer withdraw()
	c := &groupCall{
		rows: rows, madeFor: schema, deletes: deletes, size: rows.Size(), checked: checked.View(), schema: against,
		ctx: ctx, withdrawn: withdrawn, answered: make(chan struct{}),
	}
	if err := g.join(c); err != nil {
		return 0, err
	}
	select {
	case <-c.answered:
	case <-ctx.Done():
		if g.leave(c) {
			return 0, context.Cause(ctx)
		}
		// Only the load that has taken the call knows whether it commits.
		grace := time.AfterFunc(withdrawalGrace, withdraw)
		defer grace.Stop()
		<-c.answered
	}
	return c.version, c.err
}

// Close fails the calls in flight with ErrClosed, and returns once they are all
// answered. A commit that is already on its way to the store is waited for, and its
// calls get its outcome. A second call does nothing.
func (g *Group) Close() {
	g.end(errGroupClosed)
	<-g.stopped
}

// closedErr returns why the group takes no more calls, or nil.
func (g *Group) closedErr() error { return context.Cause(g.ended) }

// check returns the rows under the table's schema, and that schema, or else the error that a load
// would give for them. The caller owns the rows.
func (g *Group) check(ctx context.Context, madeFor *block.Schema, rows block.View, deletes []bool) (*block.Block, *block.Schema, error) {
	def := g.table.versions.Seen().Def
	checked, err := g.checkAgainst(def, madeFor, rows, deletes)
	if err == nil || errors.As(err, new(*column.ValueError)) {
		return checked, def.Schema, err
	}
	// Another handle may have changed the columns.
	v, refreshErr := g.table.versions.Refresh(ctx)
	if refreshErr != nil {
		return nil, nil, adviseRepair(withCause(ctx, refreshErr))
	}
	checked, err = g.checkAgainst(v.Def, madeFor, rows, deletes)
	return checked, v.Def.Schema, err
}

func (g *Group) checkAgainst(def versions.Definition, madeFor *block.Schema, rows block.View, deletes []bool) (*block.Block, error) {
	checker := g.checker.Load()
	if checker == nil || checker.schema != def.Schema {
		columns, err := loadcolumns.New(def.Schema, nil)
		if err != nil {
			return nil, err
		}
		checker = &callChecker{schema: def.Schema, columns: columns}
		g.checker.Store(checker)
	}
	current, err := g.rowsUnder(def, madeFor, rows)
	if err != nil {
		return nil, err
	}
	accepted, err := checker.columns.Accept(current.View(), deletes)
	if err != nil {
		current.Release()
		return nil, err
	}
	accepted.Release()
	return current, nil
}

// join puts c behind the waiting calls. It will be answered, unless it leaves.
func (g *Group) join(c *groupCall) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	// Once the group has ended, run empties the queue for the last time under this lock.
	if err := g.closedErr(); err != nil {
		return err
	}
	g.waiting = append(g.waiting, c)
	g.waitingBytes += c.size
	select {
	case g.joined <- struct{}{}:
	default:
	}
	return nil
}

// leave takes c out of the queue, and reports whether it was still there.
func (g *Group) leave(c *groupCall) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	i := slices.Index(g.waiting, c)
	if i < 0 {
		return false
	}
	g.waiting = slices.Delete(g.waiting, i, i+1)
	g.waitingBytes -= c.size
	return true
}

// backlog returns the number and the bytes of the waiting calls.
func (g *Group) backlog() (calls int, bytes int64) {
	g.mu.Lock()
	defer g.mu.Unlock()
	return len(g.waiting), g.waitingBytes
}

// take removes the oldest calls that fit in one load, and at least one if any waits.
func (g *Group) take() []*groupCall {
	g.mu.Lock()
	defer g.mu.Unlock()
	var calls []*groupCall
	var bytes int64
	for _, c := range g.waiting {
		if len(calls) > 0 && bytes+c.size > g.opts.MaxBytes {
			break
		}
		calls = append(calls, c)
		bytes += c.size
	}
	g.waiting = slices.Delete(g.waiting, 0, len(calls))
	g.waitingBytes -= bytes
	return calls
}
