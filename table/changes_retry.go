package table

import (
	"context"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/cowseg/cowseg/storage"
)

// The pause before a retry doubles from the first to the longest.
const (
	firstPause   = 10 * time.Millisecond
	longestPause = time.Second
)

// A retrier repeats what fails with a passing storage fault.
type retrier struct{ patience time.Duration }

func (r retrier) do(ctx context.Context, attempt func() error) error {
	err := attempt()
	if err == nil || r.patience < 0 {
		return err
	}
	deadline := time.Now().Add(r.patience)
	for pause := firstPause; storage.IsTransient(err); pause = min(2*pause, longestPause) {
		left := time.Until(deadline)
		if left <= 0 {
			return fmt.Errorf("%w (retried for %v)", err, r.patience)
		}
		select {
		case <-time.After(min(left, pause/2+rand.N(pause/2))): // jitter keeps many tables out of step
		case <-ctx.Done():
			return context.Cause(ctx)
		}
		err = attempt()
	}
	return err
}

// retryingStore retries each open and each read by itself, so that a merge of
// thousands of files does not start over at every hiccup.
type retryingStore struct {
	storage.Store
	retry retrier
}

func (s retryingStore) Open(ctx context.Context, name string) (storage.File, error) {
	var f storage.File
	err := s.retry.do(ctx, func() (err error) {
		f, err = s.Store.Open(ctx, name)
		return err
	})
	if err != nil {
		return nil, err
	}
	return retryingFile{f, s.retry}, nil
}

type retryingFile struct {
	storage.File
	retry retrier
}

func (f retryingFile) ReadAt(ctx context.Context, p []byte, off int64) error {
	return f.retry.do(ctx, func() error { return f.File.ReadAt(ctx, p, off) })
}

// Evict implements storage.Cached.
func (f retryingFile) Evict() {
	if c, ok := f.File.(storage.Cached); ok {
		c.Evict()
	}
}
