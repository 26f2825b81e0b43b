package table

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/cowseg/cowseg/block"
	"github.com/cowseg/cowseg/column"
	"github.com/cowseg/cowseg/flush"
	"github.com/cowseg/cowseg/internal/hook"
	"github.com/cowseg/cowseg/segment"
	"github.com/cowseg/cowseg/storage"
	"github.com/cowseg/cowseg/table/internal/deltalog"
	"github.com/cowseg/cowseg/table/internal/feed"
	"github.com/cowseg/cowseg/table/internal/versions"
)

// Latest stands for the newest version wherever a range of versions ends.
const Latest = -1

// Options are the choices of one process about a table. The zero value works.
type Options struct {
	// Pool runs the flushes and merges, and lends memory for netting. Tables that share one
	// share its workers and its memory budget. If nil, the table has a pool of its own, with
	// the defaults.
	Pool *flush.Pool
	// Compactor, if set, merges segments in the background as loads commit.
	Compactor *Compactor
	// SegmentSize is the size in bytes up to which compaction merges segments.
	// The default is 1 GiB.
	SegmentSize int64
	// MaxOpenFiles bounds the segments that stay open between reads. The default is 256.
	MaxOpenFiles int
	// PointMemory bounds the bytes kept to speed up point gets, apart from the Pool's budget: see
	// [segment.Cache.SetPointMemory]. The default is 64 MiB. If it is negative, nothing is kept.
	PointMemory int64
	// Now is the clock for commit times, labels and vacuum. The default is time.Now.
	Now func() time.Time
	// Logger hears of faults that no call returns, such as a failed background
	// compaction. The default is silent.
	Logger *slog.Logger
}

const (
	defaultSegmentSize  = 1 << 30
	defaultMaxOpenFiles = 256
)

// Table is an open table. It is safe for concurrent use, and any number of
// handles, in any number of processes, may use one store at once.
type Table struct {
	store    storage.Store
	opts     Options
	ownsPool bool
	log      *deltalog.Log
	cache    *segment.Cache
	versions *versions.Set
	// versionZero is the commit that creates the table, if the handle found none.
	versionZero *draft
	labels      labelSet
	projections projections
	merges      mergeClaims
	checkpoints deltalog.Schedule
	hasReserve  atomic.Bool // vacuum's reserve was seen or written

	// committing is held from a commit's rebase to its put, so that the
	// commits of one handle never lose a race to each other.
	committing *semaphore.Weighted

	closed    context.Context // done once Close is called
	setClosed context.CancelCauseFunc
	working   sync.WaitGroup // calls and goroutines that Close waits for
	closeOnce sync.Once

	mu    sync.Mutex
	loads map[*Load]struct{}
	stats Stats
}

// Stats counts what one handle has done since it was opened.
type Stats struct {
	Commits            int64 // of every kind
	Rebases            int64 // times that a load found newer commits than it had seen
	Conflicts          int64 // versions lost to another handle at the last moment
	Compactions        int64 // commits by compaction
	CompactedBytes     int64 // written by them
	CompactionFailures int64 // in the background
	GroupCommits       int64 // commits by groups
	GroupCalls         int64 // calls that they held
	CheckpointFailures int64
	Segments           int   // in the newest version seen
	PointMemory        int64 // bytes kept now, of Options.PointMemory
}

// Create makes a table in store, as version 0 and in format 2. If there is one
// already, the error is ErrExists.
func Create(ctx context.Context, store storage.Store, def Definition, opts Options) (*Table, error) {
	t, err := OpenOrCreate(ctx, store, def, opts)
	if err != nil {
		return nil, err
	}
	err = ErrExists
	if t.versions.Unborn() {
		err = t.writeVersionZero(ctx)
	}
	if errors.Is(err, deltalog.ErrConflict) {
		err = ErrExists
	}
	if err != nil {
		return nil, errors.Join(err, t.Close())
	}
	return t, nil
}

// Open opens the table in store. If there is none, the error is ErrNotFound.
func Open(ctx context.Context, store storage.Store, opts Options) (*Table, error) {
	return open(ctx, store, nil, opts)
}

// OpenOrCreate opens the table in store and ignores def. If there is none, it
// returns an empty table of that definition and writes nothing: version 0 is
// written just before the first commit, so a first load that fails leaves no
// table. If somebody else creates the table first, the handle carries on with
// theirs, or fails with ErrExists if their definition differs. If theirs is in
// format 1, a load that was already open gets ErrNeedsUpgrade, and can be sent again.
func OpenOrCreate(ctx context.Context, store storage.Store, def Definition, opts Options) (*Table, error) {
	return open(ctx, store, &def, opts)
}

// open opens the table in store or, if there is none and def is set, an unborn one.
func open(ctx context.Context, store storage.Store, def *Definition, opts Options) (*Table, error) {
	if opts.SegmentSize < 0 || opts.MaxOpenFiles < 0 {
		return nil, errors.New("Options.SegmentSize and Options.MaxOpenFiles cannot be negative")
	}
	opts.SegmentSize = cmp.Or(opts.SegmentSize, defaultSegmentSize)
	opts.MaxOpenFiles = cmp.Or(opts.MaxOpenFiles, defaultMaxOpenFiles)
	opts.Logger = cmp.Or(opts.Logger, slog.New(slog.DiscardHandler))
	if opts.Now == nil {
		opts.Now = time.Now
	}
	t := &Table{
		store: store, opts: opts, log: deltalog.New(store, opts.Logger),
		merges:     mergeClaims{lanes: semaphore.NewWeighted(mergeLanes), paths: map[string]bool{}},
		committing: semaphore.NewWeighted(1),
		loads:      map[*Load]struct{}{},
	}

	first, err := t.firstVersion(ctx, def)
	if err != nil {
		return nil, adviseRepair(err)
	}

	// Nothing fails from here on, so what must be closed is made only now.
	t.ownsPool = opts.Pool == nil
	if t.ownsPool {
		t.opts.Pool = flush.NewPool(flush.PoolOptions{})
	}
	t.cache = segment.NewCache(feed.RetryOnRequest(store), opts.MaxOpenFiles)
	t.cache.SetPointMemory(cmp.Or(opts.PointMemory, segment.DefaultPointMemory))
	t.closed, t.setClosed = context.WithCancelCause(context.Background())
	t.versions = versions.NewSet(t.closed, t.log, t.cache, first, t.versionZero != nil)
	return t, nil
}

// firstVersion returns the newest version in the store. If there is no table and
// def is set, it drafts version 0 instead.
func (t *Table) firstVersion(ctx context.Context, def *Definition) (*versions.Version, error) {
	state, err := t.log.Latest(ctx)
	if err == nil {
		return versions.Decode(state, nil)
	}
	if def == nil || !errors.Is(err, ErrNotFound) {
		return nil, err
	}
	t.versionZero, err = t.draftVersionZero(ctx, importDefinition(*def))
	if err != nil {
		return nil, err
	}
	return t.versionZero.result, nil
}

// ID returns the table's identity. A table made anew in the same place has another.
func (t *Table) ID() string { return t.versions.Seen().Metadata.ID }

// Definition returns the definition at the newest version that the handle has seen.
func (t *Table) Definition() Definition { return exportDefinition(t.versions.Seen().Def) }

// Schema returns the schema at the newest version that the handle has seen.
func (t *Table) Schema() *block.Schema { return t.versions.Seen().Def.Schema }

// Version returns the newest version that the handle has seen. It reads nothing.
func (t *Table) Version() int64 { return t.versions.Seen().Number() }

// Refresh reads the commits of other handles and returns the newest version.
// Every method that takes a context does so by itself.
func (t *Table) Refresh(ctx context.Context) (int64, error) {
	v, err := t.versions.Refresh(ctx)
	if err != nil {
		return 0, adviseRepair(err)
	}
	return v.Number(), nil
}

// Stats returns the handle's counters.
func (t *Table) Stats() Stats {
	t.mu.Lock()
	defer t.mu.Unlock()
	s := t.stats
	s.Segments = t.versions.Seen().SegmentCount()
	s.PointMemory = t.cache.PointMemory()
	return s
}

func (t *Table) count(update func(*Stats)) {
	t.mu.Lock()
	defer t.mu.Unlock()
	update(&t.stats)
}

// Close closes the loads that are still open, stops compaction, waits for the
// calls in progress, and releases the table's files. Its snapshots then fail
// with ErrClosed. A second call does nothing.
func (t *Table) Close() error {
	var errs []error
	t.closeOnce.Do(func() {
		// From here on enter admits no work, and Begin closes the load that it was making.
		t.mu.Lock()
		t.setClosed(errTableClosed)
		loads := slices.Collect(maps.Keys(t.loads))
		t.mu.Unlock()
		// All are cancelled before any is closed, as one may be waiting for another's commit.
		for _, l := range loads {
			l.Cancel(errTableClosed)
		}
		for _, l := range loads {
			errs = append(errs, l.Close())
		}
		t.working.Wait()
		if t.ownsPool {
			errs = append(errs, t.opts.Pool.Close())
		}
		errs = append(errs, t.cache.Close())
	})
	return errors.Join(errs...)
}

// enter admits work that Close must wait for. The returned context also ends
// at Close, and the caller calls leave when it is done.
func (t *Table) enter(ctx context.Context) (_ context.Context, leave func(), err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.closed.Err() != nil {
		return nil, nil, errTableClosed
	}
	t.working.Add(1)
	ctx, stop := untilEither(ctx, t.closed)
	return ctx, func() { stop(); t.working.Done() }, nil
}

// untilEither returns a child of ctx that also ends with other, and for its cause.
func untilEither(ctx, other context.Context) (_ context.Context, stop func()) {
	ctx, cancel := context.WithCancelCause(ctx)
	detach := context.AfterFunc(other, func() { cancel(context.Cause(other)) })
	return ctx, func() { detach(); cancel(nil) }
}

func (t *Table) nowMilli() int64 { return t.opts.Now().UnixMilli() }

func (t *Table) draftVersionZero(ctx context.Context, def versions.Definition) (*draft, error) {
	if err := def.Check(); err != nil {
		return nil, fmt.Errorf("table definition: %w", err)
	}
	format := deltalog.Format2
	if hook.CreatesFormat1(ctx) {
		format = deltalog.Format1
	}
	now := t.nowMilli()
	d := newDraft(&versions.Version{State: deltalog.Empty()}, format, newTransaction(OperationCreate, now), now)
	if err := d.define(def, column.Value{}); err != nil {
		return nil, err
	}
	return d, d.finish()
}

// writeVersionZero writes the version that OpenOrCreate held back, if nobody has.
func (t *Table) writeVersionZero(ctx context.Context) error {
	if !t.versions.Unborn() {
		return nil
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	if err := t.log.Append(ctx, t.versionZero.result.Metadata.ID, t.versionZero.Info, t.versionZero.encoded); err != nil {
		return err
	}
	t.versions.SetBorn()
	t.count(func(s *Stats) { s.Commits++ })
	t.keepReserve(ctx)
	return nil
}
