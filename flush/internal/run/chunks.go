package run

import (
	"runtime/trace"
	"sync"

	"github.com/cowseg/cowseg/block"
	"github.com/cowseg/cowseg/flush/internal/sched"
	"github.com/cowseg/cowseg/internal/hook"
	"github.com/cowseg/cowseg/segment"
)

// A chunkQueue encodes the columns of some row groups, each once, for one or two
// writers that take them in order. Whichever task reaches a column first encodes
// it. A writer that finds its column claimed encodes a later one meanwhile, and
// waits only when there is nothing that it may do.
type chunkQueue struct {
	encoder *segment.Encoder
	schema  *block.Schema
	groups  []rowGroup
	takers  int   // writers that take each column
	ahead   int   // how far past the leading writer columns may be claimed
	limit   int64 // on the bytes of chunks that wait for a writer

	mu      sync.Mutex
	slots   []slot        // one for each column of each row group, in the order written
	claimed int           // slots are claimed in order
	reached int           // by the leading writer
	held    int64         // bytes of the chunks in slots
	changed chan struct{} // made by a task that waits
}

type slot struct {
	chunk   *segment.Chunk // nil until it is encoded, and again once it is let go
	encoded bool
	taken   int
}

// An encodingTask counts the bytes that a task copied to normalise.
type encodingTask struct {
	*sched.Task
	copied int64
}

func (q *chunkQueue) encode(t *encodingTask, at int) (*segment.Chunk, error) {
	if err := t.Yield(); err != nil {
		return nil, err
	}
	defer trace.StartRegion(t.Context(), sched.SharedRegion).End()
	col := at % q.schema.Len()
	pieces, err := q.groups[at/q.schema.Len()].column(t.Task, col)
	if err != nil {
		return nil, err
	}
	defer releaseAll(pieces)
	chunk, err := q.encoder.Encode(col, viewsOf(pieces)...)
	if err == nil {
		t.copied += chunk.CopiedBytes()
	}
	return chunk, err
}

// columns returns those of one row group, as a writer asks for them.
func (q *chunkQueue) columns(t *encodingTask, group int) func(col int) (*segment.Chunk, error) {
	return func(col int) (*segment.Chunk, error) { return q.take(t, group, col) }
}

// take returns a column of a row group, which the caller releases.
func (q *chunkQueue) take(t *encodingTask, group, col int) (*segment.Chunk, error) {
	hook.At(hook.Claim, q.schema.Field(col).Name)
	at := group*q.schema.Len() + col
	for {
		chunk, encoded := q.tryTake(at)
		if chunk != nil {
			return chunk, nil
		}
		if encoded { // it was let go, to stay within the limit
			return q.encode(t, at)
		}
		if err := q.work(t, at); err != nil {
			return nil, err
		}
	}
}

// tryTake returns the chunk of a slot if it has one, and whether it ever had.
func (q *chunkQueue) tryTake(at int) (chunk *segment.Chunk, encoded bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if at > q.reached {
		q.reached = at
		q.signal()
	}
	s := &q.slots[at]
	if s.chunk == nil {
		return nil, s.encoded
	}
	chunk = s.chunk
	s.taken++
	if s.taken < q.takers && q.held <= q.limit {
		return chunk.Share(), true
	}
	// Either this is the last writer, or too much is held. In that case the chunk is let go
	// too: rather than wait for the slower writer, leave it to encode this column again.
	s.chunk = nil
	q.held -= chunk.Size()
	q.signal()
	return chunk, true
}

// noColumn is what a helper wants.
const noColumn = -1

// work encodes the next unclaimed column, or waits for a change, unless the column
// wanted is encoded by now.
func (q *chunkQueue) work(t *encodingTask, wanted int) error {
	q.mu.Lock()
	next := q.claimed
	allClaimed := next == len(q.slots)
	if wanted == noColumn && allClaimed || wanted != noColumn && q.slots[wanted].encoded {
		q.mu.Unlock()
		return nil
	}
	// A writer may always encode the very column that it needs. Working ahead is bounded.
	mayWorkAhead := !allClaimed && next <= q.reached+q.ahead && q.held <= q.limit
	if next != wanted && !mayWorkAhead {
		if q.changed == nil {
			q.changed = make(chan struct{})
		}
		changed := q.changed
		q.mu.Unlock()
		return t.Wait(func() error { return sched.Await(t.Context(), changed) })
	}
	q.claimed++
	q.mu.Unlock()

	chunk, err := q.encode(t, next)
	if err != nil {
		return err // which ends the other tasks too, so none waits for this slot
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	q.slots[next].chunk = chunk
	q.slots[next].encoded = true
	q.held += chunk.Size()
	q.signal()
	return nil
}

// help encodes columns for the writers until all are claimed.
func (q *chunkQueue) help(t *encodingTask) error {
	for {
		q.mu.Lock()
		done := q.claimed == len(q.slots)
		q.mu.Unlock()
		if done {
			return nil
		}
		if err := q.work(t, noColumn); err != nil {
			return err
		}
	}
}

// signal wakes the tasks that wait. The caller holds mu.
func (q *chunkQueue) signal() {
	if q.changed != nil {
		close(q.changed)
		q.changed = nil
	}
}

// release drops what no writer took. No task may be running.
func (q *chunkQueue) release() {
	for _, s := range q.slots {
		if s.chunk != nil {
			s.chunk.Release()
		}
	}
}
