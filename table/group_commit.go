package table

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"time"

	"github.com/cowseg/cowseg/column"
	"github.com/cowseg/cowseg/flush"
	"github.com/cowseg/cowseg/internal/retry"
	"github.com/cowseg/cowseg/segment"
)

// maxResends is how often a group sends a load again that others' commits have failed.
const maxResends = 3

// groupSettling repeats a commit whose outcome is unknown, since a group's senders
// have no load with which to repeat it.
var groupSettling = retry.Policy{
	Retriable:    func(err error) bool { return errors.Is(err, ErrUnknownOutcome) },
	Attempts:     5,
	FirstPause:   200 * time.Millisecond,
	LongestPause: 2 * time.Second,
}

// errWithdrawn calls off a load that holds a withdrawn call. No sender gets it.
var errWithdrawn = errors.New("a call was withdrawn from the load")

// run commits one load after another, which keeps the calls in order, until the
// group has ended and no call is left.
func (g *Group) run() {
	for {
		ended := g.closedErr() != nil
		calls := g.take()
		switch {
		case len(calls) > 0:
			g.awaitSenders(g.commit(calls))
		case ended:
			return
		default:
			select {
			case <-g.joined:
			case <-g.ended.Done():
			}
		}
	}
}

// awaitSenders waits until so many calls wait or a load is full, for MaxDelay at most.
//
// Senders who have just been answered tend to call again at once. A load that began
// without them would split the senders into two crowds that take turns, and each
// call would then last two commits.
func (g *Group) awaitSenders(expected int) {
	delay := time.NewTimer(g.opts.MaxDelay)
	defer delay.Stop()
	for {
		if calls, bytes := g.backlog(); calls >= expected || bytes >= g.opts.MaxBytes {
			return
		}
		select {
		case <-g.joined:
		case <-delay.C:
			return
		case <-g.ended.Done():
			return
		}
	}
}

// commit answers every one of calls. It returns how many senders the group then
// seems to have: those of its last load, and those who were waiting meanwhile.
func (g *Group) commit(calls []*groupCall) (senders int) {
	for resends := 0; ; {
		// No load holds the calls at this point, so the cancelled ones are surely absent.
		calls = dropCancelled(calls)
		if len(calls) == 0 {
			return 0
		}
		version, err := g.load(calls)
		switch {
		case err == nil:
			g.table.count(func(s *Stats) {
				s.GroupCommits++
				s.GroupCalls += int64(len(calls))
			})
		case errors.Is(err, ErrUnknownOutcome):
			// The table may hold the calls, so they must not be sent again.
		case errors.Is(err, errWithdrawn):
			continue
		case worthResending(err) && resends < maxResends:
			resends++
			continue
		case mayBeOneCallsFault(err) && len(calls) > 1:
			// Halving finds the calls at fault, and keeps the others in order.
			half := len(calls) / 2
			g.commit(calls[:half])
			return g.commit(calls[half:])
		}

		// This is counted first, or a sender who is quick to call again would count twice.
		waiting, _ := g.backlog()
		for _, c := range calls {
			c.answer(version, err)
		}
		return len(calls) + waiting
	}
}

// worthResending reports whether another's commit has failed a load that would succeed on
// the newest version.
func worthResending(err error) bool {
	return errors.Is(err, flush.ErrConflict) || errors.Is(err, ErrOverdue) || errors.Is(err, ErrExpired)
}

// mayBeOneCallsFault reports whether err depends on the rows of a load, although they have
// passed the check: they are too large for the memory budget, or replace a damaged row.
func mayBeOneCallsFault(err error) bool {
	return errors.Is(err, column.ErrLimit) || errors.Is(err, segment.ErrCorrupt)
}

// dropCancelled answers the calls whose context has ended, and returns the others.
func dropCancelled(calls []*groupCall) []*groupCall {
	live := make([]*groupCall, 0, len(calls))
	for _, c := range calls {
		if cause := context.Cause(c.ctx); cause != nil {
			c.answer(0, cause)
		} else {
			live = append(live, c)
		}
	}
	return live
}

func (c *groupCall) answer(version int64, err error) {
	c.version = version
	c.err = err
	close(c.answered)
}

// load commits calls as one load. After any error but ErrUnknownOutcome the table
// holds none of them.
func (g *Group) load(calls []*groupCall) (version int64, err error) {
	if err := g.closedErr(); err != nil {
		return 0, err
	}
	// No caller is on this goroutine's stack to recover from a panic in the store.
	defer func() {
		if p := recover(); p != nil {
			g.table.opts.Logger.Error("panic in a group's load", "panic", p, "stack", string(debug.Stack()))
			err = fmt.Errorf("%w: panic: %v", ErrUnknownOutcome, p)
		}
	}()
	ctx, callOff := context.WithCancelCause(g.ended)
	defer callOff(nil)
	for _, c := range calls {
		detach := context.AfterFunc(c.withdrawn, func() { callOff(errWithdrawn) })
		defer detach()
	}

	l, err := g.table.Begin(ctx, LoadOptions{})
	if err != nil {
		return 0, err
	}
	defer func() {
		if err := l.Close(); err != nil {
			g.table.opts.Logger.WarnContext(ctx, "files of a group's load were left for vacuum", "error", err)
		}
	}()
	for _, c := range calls {
		if err := g.apply(ctx, l, c); err != nil {
			return 0, withCause(ctx, err)
		}
	}
	return g.settle(ctx, l)
}

// settle commits l, and repeats the commit while its outcome is unknown.
func (g *Group) settle(ctx context.Context, l *Load) (version int64, err error) {
	var committed Commit
	// The outcome is that of the last attempt, also if Close ends the retries.
	_ = groupSettling.Do(g.ended, func() error {
		committed, err = l.Commit(ctx)
		err = withCause(ctx, err)
		ctx = g.ended // a withdrawal must not keep the other senders from their outcome
		return err
	})
	if errors.Is(err, ErrUnknownOutcome) {
		err = fmt.Errorf("the group's load, with the txnId %s: %w", l.ID(), err)
	}
	return committed.Version, err
}

// apply gives l the rows of c.
func (g *Group) apply(ctx context.Context, l *Load, c *groupCall) error {
	rows, err := g.rowsFor(l, c)
	if err != nil {
		return err
	}
	defer rows.Release()
	return l.Apply(ctx, rows.View(), c.deletes)
}
