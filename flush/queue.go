package flush

import (
	"context"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"github.com/cowseg/cowseg/flush/internal/meter"
	"github.com/cowseg/cowseg/flush/internal/run"
	"github.com/cowseg/cowseg/flush/internal/sched"
	"github.com/cowseg/cowseg/flush/internal/settle"
)

// spareFlushes is how many flushes of a load may have begun beyond one for each worker.
// They keep the workers busy while others wait for the disk; more would only hold files
// open.
const spareFlushes = 2

// maxRunning returns how many flushes of a load may have begun. A flush writes several of its
// buckets at once, so the more buckets there are, the fewer flushes it takes.
func maxRunning(workers, buckets int) int64 {
	return int64(max((workers+spareFlushes)/buckets, 1+spareFlushes))
}

// A flush is one memtable on its way to the store.
type flush struct {
	*openMemtable
	rank  int // its place among the load's flushes
	room  *sched.Room
	event Event

	planned chan struct{} // closed once runs is set
	runs    []tabletRuns
}

// tabletRuns is what a flush writes for one of its tablets.
type tabletRuns struct {
	tablet Tablet
	runs   []*run.Run
}

// flushFilled starts a flush of m, and of the memtables that it has left behind, and returns
// their charge. The caller holds mu.
func (w *Writer) flushFilled(m *openMemtable, early bool) (charge int64) {
	for _, m := range append(w.memtables.leftBehind(m), m) {
		charge += m.charge
		w.queueFlush(m, early)
	}
	return charge
}

// queueFlush starts a flush of m. early means that it is to free memory. The caller holds mu.
func (w *Writer) queueFlush(m *openMemtable, early bool) {
	f := &flush{
		openMemtable: m,
		rank:         len(w.flushes),
		room:         w.account.NewRoom(w.flushRoom(m.rows.Size(), m.charge)),
		event:        Event{Writer: w, Rows: int64(m.rows.Len()), Bytes: m.rows.Size(), Early: early},
		planned:      make(chan struct{}),
	}
	w.account.AddIdle(-m.charge)
	delete(w.memtables.byPartition, m.partition)

	w.flushes = append(w.flushes, f)
	w.queued++
	w.paused = w.paused || w.queued >= w.opts.QueueDepth
	w.meter.Add(meter.Queued, 1)
	if early {
		w.meter.Add(meter.EarlyFlushes, 1)
	}
	w.spawn(func() { w.runFlush(f) })
}

func (w *Writer) runFlush(f *flush) {
	start := time.Now()
	err := w.running.Acquire(w.ctx, 1)
	if err == nil {
		err = w.lane.Run(w.ctx, f.rank, func(t *sched.Task) error { return w.writeFlush(t, f) })
		w.running.Release(1)
	}
	if err != nil {
		f.event.Err = w.fail(err)
	} else {
		w.meter.Add(meter.Flushes, 1)
	}

	// The memory is back before the listener hears of the flush, and the listener has
	// returned before Finish can.
	f.rows.Release()
	f.openMemtable = nil
	f.room.Close()
	f.event.Duration = time.Since(start)
	if err := w.pool.announce(f.event); err != nil {
		w.Cancel(err)
	}
	w.flushEnded()
}

// writeFlush sorts a memtable once, and writes the runs of each of its buckets.
func (w *Writer) writeFlush(t *sched.Task, f *flush) error {
	buckets := f.rows.inBuckets(t, w.opts.History.Horizon())
	f.runs = make([]tabletRuns, len(buckets))
	var unplanned, written, copied atomic.Int64
	unplanned.Store(int64(len(buckets)))

	divided := run.Divided{Buckets: buckets, Bytes: f.event.Bytes, HasDeletes: f.hasDeletes}
	err := w.first.env.EachBucket(t, f.room, divided, w.overhead(), func(t *sched.Task, room *sched.Room, i int, rows run.Rows) error {
		tablet := Tablet{Partition: f.partition, Bucket: buckets[i].Number}
		job := run.Flush{
			Env:        w.first.envOf(tablet),
			Rows:       rows,
			RowSize:    int(f.event.Bytes / f.event.Rows),
			HasDeletes: f.hasDeletes,
			Room:       room,
			Planned: func(runs []*run.Run) {
				f.runs[i] = tabletRuns{tablet: tablet, runs: runs}
				if unplanned.Add(-1) == 0 {
					close(f.planned)
				}
			},
		}
		runs, err := job.Write(t)
		for _, r := range runs {
			written.Add(r.WrittenBytes())
			copied.Add(r.SegmentCopied + r.ChangeCopied)
		}
		return err
	})
	f.event.WrittenBytes = written.Load()
	f.event.CopiedBytes = copied.Load()
	return err
}

func (w *Writer) flushEnded() {
	w.mu.Lock()
	defer w.mu.Unlock()
	// A load with tablets has scratch data in many small pieces, which are spilled together.
	if w.first.divided && !w.finishing && w.files.Held() > maxScratchBytes(w.opts.MemtableSize) {
		w.startEviction()
	}
	w.queued--
	w.meter.Add(meter.Queued, -1)
	resume := w.paused && w.queued <= w.opts.QueueDepth/2
	if resume {
		w.paused = false
		w.signalReady()
	}
	if resume || w.queued == 0 {
		w.signal()
	}
}

// flushAll refuses further writes, waits for those in flight, and flushes what is left. It
// returns the state of each tablet, in order, as soon as all runs are planned; see awaitFlushes.
func (w *Writer) flushAll(ctx context.Context) ([]*settle.State, error) {
	w.mu.Lock()
	w.finishing = true
	err := w.waitUntil(ctx, func() bool { return w.senders == 0 })
	if err == nil {
		for _, m := range w.memtables.all() {
			w.queueFlush(m, false)
		}
	}
	flushes := w.flushes
	w.mu.Unlock()
	if err != nil {
		return nil, err
	}
	byTablet := make(map[Tablet][]*run.Run)
	for _, f := range flushes {
		if err := sched.Await(ctx, f.planned); err != nil {
			return nil, err
		}
		for _, written := range f.runs {
			byTablet[written.tablet] = append(byTablet[written.tablet], written.runs...)
		}
	}
	var states []*settle.State
	for _, tablet := range slices.SortedFunc(maps.Keys(byTablet), Tablet.Compare) {
		states = append(states, settle.Written(settle.Tablet(tablet), byTablet[tablet]))
	}
	return states, nil
}

// awaitFlushes waits until every flush has ended, and returns the load's error.
func (w *Writer) awaitFlushes(ctx context.Context) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if err := w.waitUntil(ctx, func() bool { return w.queued == 0 }); err != nil {
		return err
	}
	return w.Err()
}

// shed starts to give back the largest memtable or the scratch data, whichever is larger,
// and returns the bytes that are now on their way. It does not wait.
func (w *Writer) shed() int64 {
	w.mu.Lock()
	defer w.mu.Unlock()
	if m := w.memtables.largest(); m != nil && m.charge >= w.files.Held() {
		return w.flushFilled(m, true)
	}
	if w.files.Held() == 0 {
		return 0
	}
	return w.startEviction()
}

// startEviction starts to spill the scratch data that is in memory, and returns its bytes.
// The caller holds mu.
func (w *Writer) startEviction() int64 {
	eviction := w.files.Evict()
	bytes := eviction.Bytes()
	w.evictions++
	w.spawn(func() {
		defer w.leave(&w.evictions)
		defer eviction.Close()
		// The load fails before data is lost, or a reader that missed it would name the cause.
		if err := w.lane.Run(w.ctx, 0, eviction.Spill); err != nil {
			w.Cancel(err)
		}
	})
	return bytes
}
