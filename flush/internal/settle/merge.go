package settle

import (
	"github.com/cowseg/cowseg/flush/internal/loadfiles"
	"github.com/cowseg/cowseg/flush/internal/resolve"
	"github.com/cowseg/cowseg/flush/internal/run"
	"github.com/cowseg/cowseg/flush/internal/sched"
	"github.com/cowseg/cowseg/internal/bufpool"
	"github.com/cowseg/cowseg/internal/mergeheap"
	"github.com/cowseg/cowseg/storage"
)

// A place is where the outputs of one intent lie in its run.
type place struct {
	intent uint32 // its own number
	after  uint32 // its row in the segment, which is also that of its after image
	before uint32 // its place among the before images
	parked uint32 // its first row among those kept aside
}

// pass moves p past an intent.
func (p *place) pass(record resolve.Record, rules *resolve.Rules) {
	p.intent++
	if record.Effect().WritesRow() {
		p.after++
	}
	if rules.LogsBefore(record.Effect()) {
		p.before++
	}
	p.parked += record.ParkedRows()
}

// A cursor reads the intents of one run in order.
type cursor struct {
	run     int // its number in the load
	intents storage.File

	record resolve.Record // valid until the next advance
	key    []byte
	place  place

	buf    []byte // pooled
	unread []byte // the end of buf
	offset int64  // in intents, of what follows buf
}

// advance moves to the next intent, and reports whether there is one.
func (c *cursor) advance(t *sched.Task, rules *resolve.Rules) (bool, error) {
	if c.record != nil {
		c.place.pass(c.record, rules)
	}
	for {
		c.record, c.unread = resolve.CutRecord(c.unread)
		if c.record != nil {
			c.key = c.record.Key()
			return true, nil
		}
		if c.offset == c.intents.Size() {
			return false, nil
		}
		if err := c.fill(t); err != nil {
			return false, err
		}
	}
}

// fill moves the unread part of a record to the front of the buffer, and reads more behind it.
func (c *cursor) fill(t *sched.Task) error {
	kept := copy(c.buf[:cap(c.buf)], c.unread)
	c.buf = bufpool.Grow(c.buf[:kept], 1) // only a record larger than buf makes it grow
	offset := c.offset
	size := int(min(int64(cap(c.buf)-kept), c.intents.Size()-offset))
	c.unread = c.buf[:kept+size]
	c.offset += int64(size)
	return t.Wait(func() error { return c.intents.ReadAt(t.Context(), c.unread[kept:], offset) })
}

// Bounds on the buffer of one cursor.
const (
	minCursorBytes = loadfiles.BlockSize
	maxCursorBytes = 256 << 10
)

func cursorBytes(r *run.Run, share int64) int64 {
	return min(max(share, minCursorBytes), maxCursorBytes, r.Intents.Size)
}

// mergeIntents calls visit for every intent of the runs, by key and then by run, which is
// the order of arrival. It buffers about memory bytes.
func mergeIntents(t *sched.Task, env *run.Env, runs []*run.Run, memory int64, visit func(*cursor) (more bool, err error)) error {
	cursors := make([]cursor, len(runs))
	defer func() {
		for i := range cursors {
			bufpool.Put(cursors[i].buf)
		}
	}()
	heap := mergeheap.New(len(runs))
	for i, r := range runs {
		size := cursorBytes(r, memory/int64(len(runs)))
		cursors[i] = cursor{run: i, intents: env.Files.OpenScratch(r.Intents), buf: bufpool.Get[byte](int(size))}
		ok, err := cursors[i].advance(t, env.Rules)
		if err != nil {
			return err
		}
		if ok {
			heap.Push(i, cursors[i].key)
		}
	}
	for heap.Len() > 0 {
		c := &cursors[heap.Top()]
		if more, err := visit(c); err != nil || !more {
			return err
		}
		ok, err := c.advance(t, env.Rules)
		if err != nil {
			return err
		}
		if ok {
			heap.ReplaceTop(c.key)
		} else {
			heap.Pop()
		}
	}
	return nil
}
