package flush

import (
	"context"

	"golang.org/x/sync/semaphore"

	"github.com/cowseg/cowseg/column"
)

// Budget accounts for the memory of a [Pool]. An engine may bring its own. Its
// methods are called concurrently, and must not call back into the pool, except
// that Reserve may call [Pool.Reclaim] if it holds no lock that the other two take.
type Budget interface {
	// Reserve waits for bytes, or returns an error and holds nothing. It must fail
	// when ctx ends, and at once if bytes could never be granted.
	Reserve(ctx context.Context, bytes int64) error
	// TryReserve takes bytes if they can be had now.
	TryReserve(bytes int64) bool
	// Release gives back bytes, perhaps a part of one reservation or several.
	Release(bytes int64)
}

// Limit returns a budget of so many bytes, which serves those who wait in turn.
func Limit(bytes int64) Budget { return &limit{semaphore.NewWeighted(bytes), bytes} }

type limit struct {
	free  *semaphore.Weighted
	bytes int64
}

func (l *limit) check(bytes int64) error {
	if bytes <= l.bytes {
		return nil
	}
	return &column.LimitError{Limit: "bytes of memory for one write and its flush", Max: l.bytes, Got: bytes,
		Remedy: "raise the memory budget (flush.Limit, or --memory) or write smaller blocks"}
}

func (l *limit) Reserve(ctx context.Context, bytes int64) error {
	if err := l.check(bytes); err != nil {
		return err
	}
	return l.free.Acquire(ctx, bytes)
}

func (l *limit) TryReserve(bytes int64) bool { return l.free.TryAcquire(bytes) }
func (l *limit) Release(bytes int64)         { l.free.Release(bytes) }
