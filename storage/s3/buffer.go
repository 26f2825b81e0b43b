package s3

import (
	"container/list"
	"sync"
)

// readBuffer keeps fetched blocks of open files, dropping the least recently
// used. A block never changes once it is in.
type readBuffer struct {
	limit int64

	mu     sync.Mutex
	size   int64
	recent list.List // of *bufferedBlock, the newest first
	files  map[*file]map[int64]*list.Element
}

type bufferedBlock struct {
	file  *file
	index int64
	data  []byte
}

// get returns a block, or nil.
func (b *readBuffer) get(f *file, index int64) []byte {
	b.mu.Lock()
	defer b.mu.Unlock()
	e := b.files[f][index]
	if e == nil {
		return nil
	}
	b.recent.MoveToFront(e)
	return e.Value.(*bufferedBlock).data
}

// put consumes data.
func (b *readBuffer) put(f *file, index int64, data []byte) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if f.closed.Load() || len(data) == 0 || b.files[f][index] != nil {
		return
	}
	if b.files == nil {
		b.files = make(map[*file]map[int64]*list.Element)
	}
	if b.files[f] == nil {
		b.files[f] = make(map[int64]*list.Element)
	}
	b.files[f][index] = b.recent.PushFront(&bufferedBlock{f, index, data})
	for b.size += int64(len(data)); b.size > b.limit; {
		b.remove(b.recent.Back())
	}
}

func (b *readBuffer) drop(f *file) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, e := range b.files[f] {
		b.remove(e)
	}
}

func (b *readBuffer) remove(e *list.Element) {
	block := b.recent.Remove(e).(*bufferedBlock)
	b.size -= int64(len(block.data))
	delete(b.files[block.file], block.index)
	if len(b.files[block.file]) == 0 {
		delete(b.files, block.file)
	}
}
