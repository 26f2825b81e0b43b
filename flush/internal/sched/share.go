package sched

import (
	"context"
	"runtime/trace"
	"sync"
	"sync/atomic"
)

// SharedRegion names, in an execution trace, a job that any worker may take. What a load does outside
// such regions is tied to one goroutine.
const SharedRegion = "cowseg.shared"

// Share calls job with each number below jobs, and returns when all calls have. The jobs only compute,
// and are short. t does them itself, with the help of whichever workers come free meanwhile, so it
// waits for none and cannot fail. A panic of a job is a panic of Share.
func (t *Task) Share(jobs int, job func(i int)) {
	var next atomic.Int64
	work := func(*Task) error {
		defer trace.StartRegion(t.ctx, SharedRegion).End()
		for i := next.Add(1) - 1; i < int64(jobs); i = next.Add(1) - 1 {
			job(int(i))
		}
		return nil
	}

	ctx, dismiss := context.WithCancel(t.ctx)
	var helpers sync.WaitGroup
	panics := make([]error, min(jobs, t.Workers()))
	for i := 1; i < len(panics); i++ {
		helpers.Go(func() {
			// The only error left is that the helper was dismissed before its turn came.
			_ = t.lane.Run(ctx, t.rank, func(t *Task) error {
				panics[i] = Guard(func() error { return work(t) })
				return nil
			})
		})
	}
	own := Guard(func() error { return work(t) })
	dismiss()
	helpers.Wait()
	for _, err := range append(panics, own) {
		if err != nil {
			panic(err)
		}
	}
}
