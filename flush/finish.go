package flush

import (
	"cmp"
	"context"
	"errors"
)

// Finish flushes what is left, waits for the writes in flight and for every file to be
// durable, and returns the load's net change against its History. Calling it again
// returns the latest Result.
//
// Any error, the end of ctx included, fails the load, except [ErrNewKey] and
// [ErrIncomplete]: another commit may have added the key since, so a Rebase can still
// succeed. Nor does a call that gives up while it waits for another Finish or Rebase.
func (w *Writer) Finish(ctx context.Context) (Result, error) {
	return w.settle(ctx, func(ctx context.Context) (*settlement, error) {
		if w.settled != nil {
			return w.settled, nil
		}
		s, err := w.finish(ctx)
		if err != nil {
			return nil, w.fail(err)
		}
		return s, nil
	})
}

// Rebase carries a finished load over to now, a later version of the table, and returns
// the Result to commit in place of the earlier one. It adopts columns that were added or
// dropped. If one was renamed or widened, or its name given to another, the error is [ErrConflict].
// It reads only now, [Options.UnchangedSince] and the load's own files. After an error the
// load is as it was, and Rebase may be called again.
//
// It looks up every key of the load again, and writes anew those whose result differs.
// It skips that only if the table has no key, or if both versions are a [SegmentHistory]
// and no segment has changed between the load's least key and its greatest. With a
// [TabletHistory], all of that holds for each tablet of the load by itself.
//
// If now holds a segment of this load, the error is [ErrCommitted]. See [Writer.Keep] for
// the commits that Rebase cannot recognise.
func (w *Writer) Rebase(ctx context.Context, now History) (Result, error) {
	return w.settle(ctx, func(ctx context.Context) (*settlement, error) {
		if w.settled == nil || now == nil {
			return nil, errors.New("a rebase needs a finished load and a History")
		}
		next := &version{history: now, divided: w.first.divided, own: w.keeping.reported}
		if err := w.keeping.beforeRebase(next, w.settled.states); err != nil {
			return nil, err
		}
		s, err := w.rebase(ctx, next)
		w.keeping.afterRebase(w.first.env.Rules.Keyed, err)
		return s, err
	})
}

// settle runs next alone, and installs the settlement that it returns.
func (w *Writer) settle(ctx context.Context, next func(context.Context) (*settlement, error)) (res Result, err error) {
	err = w.alone(ctx, func(ctx context.Context) error {
		s, err := next(ctx)
		// If the load failed meanwhile, err only follows from that.
		if err := cmp.Or(w.Err(), err); err != nil {
			return err
		}
		w.settled = s
		if s.refusal != nil {
			return s.refusal
		}
		w.keeping.noteResult(&s.result)
		res = s.result.clone()
		return nil
	})
	return res, err
}

// alone runs f unless the load has failed, and never beside another Seal, Finish or Rebase.
// The context that f is given also ends with the load.
func (w *Writer) alone(ctx context.Context, f func(context.Context) error) error {
	if err := w.settling.lockWithin(ctx); err != nil {
		return cmp.Or(w.Err(), err)
	}
	defer w.settling.Unlock()
	w.mu.Lock()
	w.busy++
	w.mu.Unlock()
	defer w.leave(&w.busy)
	if err := w.Err(); err != nil {
		return err
	}

	ctx, done := w.within(ctx)
	defer done()
	return f(ctx)
}
