package flush

import (
	"context"
	"slices"
	"time"

	"github.com/cowseg/cowseg/block"
	"github.com/cowseg/cowseg/flush/internal/meter"
)

// Write adds the rows of b as writes. It borrows b, whose columns are the load's, in
// any order, and shares its memory until it is flushed; if b is a slice, that keeps
// the whole block alive, though only b counts against the budget. It may wait for
// memory, or for this load's queue. Any error, the end of ctx included, fails the
// load, except [ErrFinished].
func (w *Writer) Write(ctx context.Context, b block.View) error { return w.Apply(ctx, b, nil) }

// Delete is [Writer.Write] for deletes. b needs only the key, and the sequence column
// if that is among the load's columns.
func (w *Writer) Delete(ctx context.Context, b block.View) error {
	return w.Apply(ctx, b, slices.Repeat([]bool{true}, b.Len()))
}

// Apply is [Writer.Write] for a mix: a row is a delete where deletes is true. Nil
// means none is. It borrows deletes.
func (w *Writer) Apply(ctx context.Context, b block.View, deletes []bool) error {
	return w.send(b, deletes, nil, func(whole portion) error { return w.deliver(ctx, whole) })
}

// deliver puts an accepted block in the memtables, and waits for memory as it goes.
func (w *Writer) deliver(ctx context.Context, whole portion) error {
	rows := whole.rows
	if err := w.checkOrder(rows); err != nil {
		return err
	}
	step := min(portionRows(rows, w.opts.MemtableSize), w.opts.MaxSegmentRows)
	for from := 0; from < rows.Len(); from += step {
		err := split(w.router, whole.slice(from, min(from+step, rows.Len())), func(p portion) error {
			w.measure(&p)
			if err := w.admit(ctx, p.charge); err != nil {
				return err
			}
			return w.add(p)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// TryApply is [Writer.Apply] for an event loop: it never waits. If both results are
// nil, it took all the rows. If ready is not nil it took none, and is worth calling
// again once ready is closed, which a failure of the load also does.
func (w *Writer) TryApply(b block.View, deletes []bool) (ready <-chan struct{}, err error) {
	err = w.send(b, deletes, nil, func(whole portion) error {
		// The rows of all partitions are admitted together, or not at all.
		var portions []portion
		var charge int64
		var held []*block.Block
		defer func() { releaseAll(held) }()
		err := split(w.router, whole, func(p portion) error {
			shared := p.rows.Share()
			held = append(held, shared)
			p.rows = shared.View()
			w.measure(&p)
			portions = append(portions, p)
			charge += p.charge
			return nil
		})
		if err != nil {
			return err
		}
		ready, err = w.tryAdmit(charge)
		if ready != nil || err != nil {
			return err
		}
		if err := w.checkOrder(whole.rows); err != nil {
			w.account.Release(charge)
			return err
		}
		return w.add(portions...)
	})
	if err != nil {
		return nil, err
	}
	return ready, nil
}

// send checks b and passes it to deliver, as one write in flight.
func (w *Writer) send(b block.View, deletes []bool, absent map[string][]bool, deliver func(portion) error) error {
	w.mu.Lock()
	err := w.Err()
	if err == nil && w.finishing {
		err = ErrFinished
	}
	if err != nil {
		w.mu.Unlock()
		return err
	}
	w.busy++
	w.senders++
	w.mu.Unlock()
	defer w.leave(&w.busy)
	defer w.leave(&w.senders)

	if b.Len() == 0 && len(deletes) == 0 {
		return w.Err()
	}
	rows, columns, err := w.accept(b, deletes, absent)
	if err == nil {
		defer rows.Release()
		err = deliver(portion{rows: rows.View(), deletes: deletes, columns: columns})
	}
	if err != nil {
		return w.fail(err)
	}
	return w.Err()
}

// admit waits until the load is not paused, and reserves charge.
func (w *Writer) admit(ctx context.Context, charge int64) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	if err := w.awaitResume(ctx); err != nil {
		return err
	}
	if w.account.TryReserve(charge) { // which spares most writes a context of their own
		return nil
	}
	ctx, done := w.within(ctx)
	defer done()
	return w.account.Reserve(ctx, charge)
}

func (w *Writer) awaitResume(ctx context.Context) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if !w.paused {
		return nil
	}
	start := time.Now()
	err := w.waitUntil(ctx, func() bool { return !w.paused || w.ctx.Err() != nil })
	w.meter.Add(meter.QueueWait, int64(time.Since(start)))
	return err
}

// add puts portions, for which their charges were reserved, in their memtables.
func (w *Writer) add(portions ...portion) error {
	defer w.account.Relieve() // once mu is free, since this load may be the one to shed
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, p := range portions {
		err := w.Err()
		if err == nil {
			err = w.addLocked(p)
		}
		if err != nil {
			w.account.Release(p.charge)
			w.cancelLocked(err) // before anyone can flush what a buffer took of p
		}
	}
	return w.Err()
}

// addLocked takes over the charge of p, unless it fails.
func (w *Writer) addLocked(p portion) error {
	if err := w.tablets.add(p, &w.opts); err != nil {
		return err
	}
	if m := w.memtables.byPartition[p.partition]; m != nil && !m.hasRoom(p, &w.opts) {
		w.flushFilled(m, false)
	}
	m, err := w.memtables.add(p)
	if err != nil {
		return err
	}

	// Each write reserves for a memtable of its own, since it cannot know whether it will be
	// the first in one. If it is not, that part goes back.
	if m.charge > 0 {
		p.charge -= w.overhead()
		w.account.Release(w.overhead())
	}
	w.hasWrites = w.hasWrites || p.deletes == nil || slices.Contains(p.deletes, false)
	w.noteWrites(p)
	m.charge += p.charge
	w.peakCharge = max(w.peakCharge, m.charge)
	w.account.AddIdle(p.charge)
	w.meter.Add(meter.Rows, int64(p.rows.Len()))
	w.meter.Add(meter.Bytes, p.size)
	if m.rows.Size() >= w.opts.MemtableSize {
		w.flushFilled(m, false)
	}
	return nil
}
