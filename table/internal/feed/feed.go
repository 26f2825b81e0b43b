// Package feed reads the changes of one table, from a position, for a table.Scanner.
//
// A [Feed] reads in one of three ways, and its position says which it is in the middle of:
//
//	snapshot.go  the rows of a version, as inserts
//	commits.go   the change files of each commit, one after another
//	net.go       the change files of a range of commits, netted by key
//
// Each hands its records to emit, which cuts them to the columns, filters and limit
// that were asked for (projection.go), sends them, and only then moves the position.
// Each passes over the files of tablets that the shard or the filters rule out (shard.go),
// though a position still counts them.
package feed

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/cowseg/cowseg/binlog"
	"github.com/cowseg/cowseg/block"
	"github.com/cowseg/cowseg/flush"
	"github.com/cowseg/cowseg/storage"
	"github.com/cowseg/cowseg/table/internal/deltalog"
	"github.com/cowseg/cowseg/table/internal/versions"
)

// Table is an open table, as a feed needs it.
type Table struct {
	Store    storage.Store
	Versions *versions.Set
	Pool     *flush.Pool // lends the memory for netting
	Logger   *slog.Logger
}

// Batch is a run of records of one commit. table.ChangeBatch documents the fields.
type Batch struct {
	Block    *block.Block
	Ops      []binlog.Op
	Commit   deltalog.Info
	Snapshot bool
	Position Position
}

// A Feed reads one table, on one goroutine at a time. All that it keeps between
// runs is a position, so going on after a fault is the same code as resuming from
// a token.
type Feed struct {
	versions *versions.Set
	opts     Options
	memory   func() int64
	pool     *flush.Pool
	send     func(context.Context, Batch) error // of the current run

	retry retrier
	store storage.Store // the table's, with retries
	log   *deltalog.Log // over store

	// at follows the last batch sent, and any records since that the filters dropped.
	at         Position
	last       int64               // the version to stop at, or versions.Latest for none
	sent       int64               // records, for the limit
	def        versions.Definition // that projection was made for
	projection *projection
	wanted     func(flush.Tablet) bool // false for a tablet whose files are passed over
	lastLook   time.Time               // at the log in the store
}

// New returns a feed of t at a position, which it checks against the table as it
// is now. memory returns the bytes that this feed may use.
func New(ctx context.Context, t Table, from Position, opts Options, memory func() int64) (*Feed, error) {
	r := retrier{patience: opts.RetryFor}
	store := retryingStore{t.Store, &r}
	f := &Feed{versions: t.Versions, opts: opts, memory: memory, pool: t.Pool, retry: r, store: store, log: deltalog.New(store, t.Logger)}
	if err := f.seek(ctx, from); err != nil {
		return nil, err
	}
	return f, nil
}

// Position returns where the next Run starts.
func (f *Feed) Position() Position { return f.at }

// Schema returns the schema of the batches, until a Run meets a change of the table's columns.
func (f *Feed) Schema() *block.Schema { return f.projection.output }

// stage returns how the feed reads commits. Without a key there is nothing to net by.
func (f *Feed) stage(v *versions.Version) stage {
	switch {
	case !v.Keyed():
		return inDetail
	case f.opts.Mode == AppendOnly:
		return inInserts
	case f.opts.Mode == MinDelta:
		return inNet
	}
	return inDetail
}

// Run reads until the range ends, when it returns nil, or until a fault. It can
// then be called again. send consumes each batch, even when it fails.
func (f *Feed) Run(ctx context.Context, send func(context.Context, Batch) error) *Fault {
	f.send = send
	err := f.readPatiently(ctx)
	if err == nil || errors.Is(err, errLimitReached) {
		return nil
	}
	if ctx.Err() != nil {
		return &Fault{Err: context.Cause(ctx)}
	}
	if fault, ok := errors.AsType[*Fault](err); ok {
		return fault
	}
	return faultIn(0, "", err, nil)
}

// readPatiently is read, but it does not believe at once that a file is missing.
// Vacuum commits its mark before it removes anything, so a look at the log after
// the miss tells an expired position, or a deleted table, from a lost file.
func (f *Feed) readPatiently(ctx context.Context) error {
	missed := ""
	for {
		err := f.read(ctx)
		fault, located := errors.AsType[*Fault](err)
		mayBeGone := deltalog.MayBeTrimmed(err)
		if !located || !mayBeGone {
			return err
		}
		// The same file has failed before and after a look at the log, so it is lost.
		if fault.File == missed {
			if !errors.Is(err, deltalog.ErrCorrupt) {
				fault.Err = fmt.Errorf("%w: %w", ErrMissingFile, fault.Err)
			}
			return fault
		}
		missed = fault.File
		v, err := f.look(ctx, nil)
		if err == nil && f.at.since < v.OldestVersion() {
			err = errChangesExpired(f.at, v)
		}
		// If the log is too damaged to look at, the first damage met is the one to report.
		if err != nil && !errors.Is(err, deltalog.ErrCorrupt) {
			return err
		}
	}
}

// read reads from the feed's position to the end of its range.
func (f *Feed) read(ctx context.Context) error {
	for f.at.stage == inSnapshot {
		if err := f.readSnapshot(ctx); err != nil {
			return err
		}
	}
	for f.at.since != f.last {
		var err error
		if v, changed := f.versions.Watch(); v.Number() == f.at.since {
			err = f.awaitCommit(ctx, changed)
		} else {
			err = f.readUpTo(ctx, v)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// awaitCommit waits, for one poll interval at most, for a commit after the feed's position.
func (f *Feed) awaitCommit(ctx context.Context, changed <-chan struct{}) error {
	_, err := f.look(ctx, changed)
	if !errors.Is(err, deltalog.ErrCorrupt) {
		return err
	}
	// A refresh that stops at a damaged commit has still seen the sound ones before
	// it. Those are sent first, and the damage is met again afterwards.
	if f.versions.Seen().Number() > f.at.since {
		return nil
	}
	return faultIn(f.at.since+1, "", err, nil)
}

// readUpTo sends the changes up to v, or to the end of the range if that is sooner.
func (f *Feed) readUpTo(ctx context.Context, v *versions.Version) error {
	// A feed that began on an unborn table learns the table's id only now.
	f.at.table = v.Metadata.ID
	if err := f.fit(v); err != nil {
		return err
	}
	last := v.Number()
	if f.last != versions.Latest {
		last = min(last, f.last)
	}
	if f.stage(v) == inNet {
		return f.readNet(ctx, last)
	}
	return f.readCommits(ctx, f.stage(v), last)
}

// look reads the log in the store, no sooner than the poll interval after the
// last time. If early is closed first, it returns what the handle has seen.
func (f *Feed) look(ctx context.Context, early <-chan struct{}) (*versions.Version, error) {
	timer := time.NewTimer(time.Until(f.lastLook.Add(f.opts.PollInterval)))
	defer timer.Stop()
	select {
	case <-timer.C:
		return f.refresh(ctx)
	case <-early:
		return f.versions.Seen(), nil
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

func (f *Feed) refresh(ctx context.Context) (v *versions.Version, err error) {
	err = f.retry.do(ctx, func() error {
		v, err = f.versions.Refresh(ctx)
		return err
	})
	f.lastLook = time.Now()
	return v, err
}
