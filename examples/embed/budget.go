package main

import (
	"context"
	"fmt"
	"sync/atomic"

	"golang.org/x/sync/semaphore"
)

// accountant is the engine's own record of its memory, which the flush pool
// draws on as its flush.Budget.
type accountant struct {
	limit int64
	free  *semaphore.Weighted
	used  atomic.Int64
}

func newAccountant(limit int64) *accountant {
	return &accountant{limit: limit, free: semaphore.NewWeighted(limit)}
}

func (a *accountant) Reserve(ctx context.Context, bytes int64) error {
	if bytes > a.limit {
		return fmt.Errorf("%d bytes can never fit the engine's %d", bytes, a.limit)
	}
	if err := a.free.Acquire(ctx, bytes); err != nil {
		return err
	}
	a.used.Add(bytes)
	return nil
}

func (a *accountant) TryReserve(bytes int64) bool {
	ok := a.free.TryAcquire(bytes)
	if ok {
		a.used.Add(bytes)
	}
	return ok
}

func (a *accountant) Release(bytes int64) {
	a.used.Add(-bytes)
	a.free.Release(bytes)
}
