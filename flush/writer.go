package flush

import (
	"context"
	"math"
	"sync"

	"golang.org/x/sync/semaphore"

	"github.com/cowseg/cowseg/flush/internal/loadfiles"
	"github.com/cowseg/cowseg/flush/internal/meter"
	"github.com/cowseg/cowseg/flush/internal/resolve"
	"github.com/cowseg/cowseg/flush/internal/route"
	"github.com/cowseg/cowseg/flush/internal/run"
	"github.com/cowseg/cowseg/flush/internal/sched"
	"github.com/cowseg/cowseg/internal/columnset"
	"github.com/cowseg/cowseg/internal/loadcolumns"
	"github.com/cowseg/cowseg/segment"
)

// Writer is one load. All its methods are safe for concurrent use; rows arrive in
// the order in which they are accepted.
//
// A load succeeds whole or not at all. The first error of a write, a flush or Finish
// fails it, and every call in flight or later returns that same cause. Its memory
// then goes back to the budget by itself, and Close removes its files.
type Writer struct {
	pool    *Pool
	opts    Options
	columns *loadcolumns.Set
	router  *route.Router
	first   *version // the History that the load began on
	files   *loadfiles.Files
	meter   *meter.Meter
	account *sched.Account
	lane    *sched.Lane
	running *semaphore.Weighted // flushes that have begun
	ctx     context.Context     // ends with the load's cause
	cancel  context.CancelCauseFunc

	mu sync.Mutex // guards activity and intake
	activity
	intake

	// settling is held through Finish and Rebase, and guards what follows.
	settling    lock
	settled     *settlement
	own         *segment.Cache // reads the load's own files
	keeping     keeping
	resumedRows int64 // those of a load that another Writer prepared
}

// activity is what is under way in a load.
type activity struct {
	// changed is closed, and replaced, when something that a call waits for happens.
	changed   chan struct{}
	busy      int // calls and goroutines
	senders   int // writes in flight
	evictions int // of scratch data to the store
	finishing bool
	closed    bool
}

// intake is the rows of a load on their way to its flushes.
type intake struct {
	memtables    memtables
	tablets      tabletCount
	order        keyOrder      // if the load is sorted
	peakCharge   int64         // the most that a memtable was granted, so known to fit
	hasWrites    bool          // some row was not a delete
	inEveryWrite columnset.Set // the columns that all such rows have, if they are partial
	flushes      []*flush
	queued       int // flushes that have not ended
	paused       bool
	credit       credit
	ready        chan struct{} // for TryApply, which most changes are no reason to call again
}

// NewWriter begins a load. The caller must Close it.
func (p *Pool) NewWriter(o Options) (*Writer, error) {
	if err := o.complete(p.memory.Size()); err != nil {
		return nil, err
	}
	columns, err := o.loadColumns()
	if err != nil {
		return nil, err
	}
	router, err := o.Layout.router(o.Schema)
	if err != nil {
		return nil, err
	}
	if err := checkTablets(o.History, router); err != nil {
		return nil, err
	}
	w := &Writer{
		pool:     p,
		opts:     o,
		columns:  columns,
		router:   router,
		meter:    p.meter.Child(),
		lane:     p.workers.NewLane(),
		running:  semaphore.NewWeighted(maxRunning(p.workers.Count(), router.Buckets())),
		activity: activity{changed: make(chan struct{})},
		settling: make(lock, 1),
		keeping:  newKeeping(),
	}

	// From here on the load holds an account, which an error has to close.
	w.ctx, w.cancel = context.WithCancelCause(context.Background())
	w.account = p.memory.Open(w.meter, w.shed)
	err = w.prepare()
	if err == nil {
		err = p.register(w)
	}
	if err != nil {
		w.account.Close()
		w.cancel(err)
		return nil, err
	}
	return w, nil
}

// prepare makes what the load writes with.
func (w *Writer) prepare() error {
	o := &w.opts
	load := resolve.Load{Given: w.columns.Given(), NamesColumns: o.Columns != nil, UpdateOnly: o.UpdateOnly, Binlog: o.Binlog}
	load.Replace = o.Replace
	load.SkipUnchanged = o.SkipUnchanged
	load.IgnoreSequence = o.IgnoreSequence
	if o.PartialRows {
		load.PartialRows = true
		load.NamesColumns = true
	}
	rules, err := resolve.NewRules(load, o.History.Schema(), o.History.Horizon())
	if err != nil {
		return err
	}
	divided := !w.router.Flat()
	w.order.rules = rules
	w.memtables.byPartition = make(map[string]*openMemtable)
	w.memtables.newBuffer = func() buffer {
		if w.skipsMemtables() {
			return newPresorted(&w.order)
		}
		return newUnsorted(rules.Given)
	}
	maxHeld := maxScratchBytes(o.MemtableSize)
	if divided {
		maxHeld = math.MaxInt64 // see flushEnded
	}
	w.files = loadfiles.New(loadfiles.Options{
		Store:   o.Store,
		Name:    func(kind loadfiles.Kind, n int) string { return o.Name(FileKind(kind), n) },
		Meter:   w.meter,
		Account: w.account,
		MaxHeld: maxHeld,
	})
	out := run.Output{Files: w.files, Meter: w.meter, Segment: o.Segment, Change: *o.Change, WriteOnce: o.WriteOnce}
	env, err := run.NewEnv(out, rules)
	w.first = &version{history: o.History, env: env, divided: divided}
	return err
}

// Err returns the cause of the load's failure, or nil while there is none.
func (w *Writer) Err() error { return context.Cause(w.ctx) }

// Stats returns the counts of this load alone.
func (w *Writer) Stats() Stats { return statsOf(w.meter) }

// Cancel fails the load with cause, or context.Canceled if that is nil, unless it
// has a cause already. It does not wait, and removes no file.
func (w *Writer) Cancel(cause error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.cancelLocked(cause)
}

func (w *Writer) cancelLocked(cause error) {
	if w.ctx.Err() != nil {
		return
	}
	w.cancel(cause)
	if !w.closed {
		w.meter.Add(meter.Failures, 1)
	}
	// Idle memory goes back now. The tasks give back theirs as they notice the cause.
	w.files.Discard()
	charge := w.memtables.release()
	w.account.AddIdle(-charge)
	w.account.Release(charge + w.credit.take())
	w.signal()
	w.signalReady()
}

// fail cancels the load and returns its cause, which may be an earlier one.
func (w *Writer) fail(err error) error {
	w.Cancel(err)
	return w.Err()
}

// Close ends the load, waits for its tasks, returns its memory and removes every file
// that was not kept. An error means that a file is left behind; calling Close again
// tries to remove it again.
func (w *Writer) Close() error {
	w.mu.Lock()
	first := !w.closed
	w.closed = true
	w.mu.Unlock()
	w.Cancel(ErrClosed)
	w.awaitIdle()

	w.settling.Lock()
	defer w.settling.Unlock()
	if first {
		w.pool.unregister(w)
		w.account.Close()
	}
	if w.own != nil {
		_ = w.own.Close() // it only read
		w.own = nil
	}
	return w.files.RemoveIf(w.ctx, func(name string) bool { return !w.keeping.keeps(name) })
}
