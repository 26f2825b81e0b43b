package flushtest_test

import (
	"context"
	"fmt"

	"github.com/cowseg/cowseg/block"
	"github.com/cowseg/cowseg/flush"
	"github.com/cowseg/cowseg/flush/flushtest"
)

var _ flushtest.AlteringEngine = (*tabletEngine)(nil)

// Alter rewrites the segments if their keys are encoded otherwise now, and else only at times.
func (e *tabletEngine) Alter(ctx context.Context, next *block.Schema) (err error) {
	e.layout, err = e.layout.Evolve(e.schema, next)
	if err != nil {
		return err
	}
	mustRewrite := !next.SameKeyEncoding(e.schema)
	e.schema = next
	if !mustRewrite && e.r.IntN(2) == 0 {
		return nil
	}
	id := e.r.Uint64()
	rewritten, err := e.pool.Rewrite(ctx, e.segments, flush.RewriteOptions{
		Cache: e.cache, Store: e.store, Schema: next, Name: func(n int) string { return fmt.Sprint("copy-", id, "-", n) },
	})
	if err != nil {
		return err
	}
	e.segments, _ = rewritten.Apply(e.segments)
	return nil
}
