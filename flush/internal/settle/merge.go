package settle

import (
	"bytes"

	"github.com/cowseg/cowseg/flush/internal/loadfiles"
	"github.com/cowseg/cowseg/flush/internal/resolve"
	"github.com/cowseg/cowseg/flush/internal/run"
	"github.com/cowseg/cowseg/flush/internal/sched"
	"github.com/cowseg/cowseg/internal/bufpool"
	"github.com/cowseg/cowseg/internal/mergeheap"
	"github.com/cowseg/cowseg/storage"
)

// A cursor reads the intents of one run in order.
type cursor struct {
	run     int // its number in the load
	intents storage.File

	record    resolve.Record // valid until the next advance
	key       []byte
	place     run.Place
	isPlain   bool // it is resolve.PlainInsert
	keyRecurs bool // the next intent of the merge has the same key

	buf    []byte // pooled
	unread []byte // the end of buf
	offset int64  // in intents, of what follows buf
}

// advance moves to the next intent, and reports whether there is one.
func (c *cursor) advance(t *sched.Task, rules *resolve.Rules) (bool, error) {
	if c.isPlain {
		c.place.Intent++
		c.place.After++
	} else if c.record != nil {
		c.place.Pass(c.record, rules)
	}
	c.record, c.key, c.unread = resolve.CutShortPlain(c.unread)
	c.isPlain = c.record != nil
	if c.isPlain {
		return true, nil
	}
	for {
		c.record, c.unread = resolve.CutRecord(c.unread)
		if c.record != nil {
			c.key = c.record.Key()
			c.isPlain = c.record.IsPlain(c.key)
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

// seek moves a new cursor to the first intent of r that is not below key, and reports whether there is one.
func (c *cursor) seek(t *sched.Task, rules *resolve.Rules, r *run.Run, key []byte) (bool, error) {
	for _, mark := range r.Marks {
		if bytes.Compare(mark.Key, key) > 0 {
			break
		}
		c.offset = mark.Offset
		c.place = mark.Place
	}
	for {
		ok, err := c.advance(t, rules)
		if err != nil || !ok || bytes.Compare(c.key, key) >= 0 {
			return ok, err
		}
	}
}

// mergeIntents calls visit for every intent that the runs have among keys, by key and then by run,
// which is the order of arrival. It buffers about memory bytes.
func (s Settler) mergeIntents(runs []*run.Run, keys keyRange, memory int64, visit func(*cursor) (more bool, err error)) error {
	cursors := make([]cursor, len(runs))
	defer func() {
		for i := range cursors {
			bufpool.Put(cursors[i].buf)
		}
	}()
	heap := mergeheap.New(len(runs))
	for i, r := range runs {
		size := cursorBytes(r, memory/int64(len(runs)))
		cursors[i] = cursor{run: i, intents: s.Env.Files.OpenScratch(r.Intents), buf: bufpool.Get[byte](int(size))}
		ok, err := cursors[i].seek(s.Task, s.Env.Rules, r, keys.from)
		if err != nil {
			return err
		}
		if ok {
			heap.Push(i, cursors[i].key)
		}
	}
	for heap.Len() > 0 && !keys.endsBefore(heap.TopKey()) {
		c := &cursors[heap.Top()]
		c.keyRecurs = heap.TopIsTied()
		if more, err := visit(c); err != nil || !more {
			return err
		}
		ok, err := c.advance(s.Task, s.Env.Rules)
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
