package table

import (
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"slices"
	"sync"

	"github.com/cowseg/cowseg/binlog"
	"github.com/cowseg/cowseg/block"
	"github.com/cowseg/cowseg/table/internal/feed"
)

// ChangeBatch is a run of records from one commit of one table. It never ends
// between the two images of an update.
//
// It may be empty: every version in a range gives a batch that ends it, even a
// compaction, so that a saved position keeps up with the table.
type ChangeBatch struct {
	Table string // the name that it was added under
	// Block has a row for each record; see [ScannerOptions.Columns]. The caller
	// owns it and releases it.
	Block *block.Block
	// Ops is the _change_type of each row.
	Ops []binlog.Op
	// Commit made the records. In a netted range it is the range's last, and a
	// record's _commit_version is that of the last change to its key.
	Commit Commit
	// Snapshot is set if the records are the table's rows as of Commit.
	Snapshot bool
	// EndsCommit is set on the last batch of a commit, snapshot or netted range.
	// A consumer that has applied it holds the table as of Commit.
	EndsCommit bool
	// Position follows these records. Save it with or after their effects.
	Position Position
}

// Release releases the batch's Block. With it, [block.Borrow] serves [Scanner.All].
func (b ChangeBatch) Release() { b.Block.Release() }

// Scanner reads the changes of one or more tables. It never skips a record and
// never repeats one: a position moves only when Poll hands a batch over.
//
// Each table is read by a goroutine of its own, a batch or two ahead, and Poll
// serves in turn those that have something ready. So a table that is busy, slow
// or broken holds up no other.
//
// A Scanner is safe for concurrent use, though batches are in order only for a
// caller that polls from one goroutine.
type Scanner struct {
	opts    feed.Options
	wake    chan struct{} // holds a token when Poll should look again
	closed  chan struct{}
	running sync.WaitGroup

	mu      sync.Mutex
	members []*member
	turn    int // the member that Poll asks first
}

// NewScanner returns a scanner with no table yet. The caller closes it.
func NewScanner(opts ScannerOptions) *Scanner {
	return &Scanner{opts: opts.forFeeds(), wake: make(chan struct{}, 1), closed: make(chan struct{})}
}

// Add starts reading t from a position, under a name that no other table of the
// scanner has. The table stays the caller's to close.
//
// If the position has expired, lies in the future or is another table's, or if
// the options do not fit t, Add adds nothing and returns a [*ChangeError].
func (s *Scanner) Add(ctx context.Context, name string, t *Table, from Position) error {
	return s.install(ctx, name, t, from, s.opts, false)
}

// Seek moves a table to a position, and drops what was read ahead and any error.
// The limit counts from there. It fails as Add does, and then changes nothing.
func (s *Scanner) Seek(ctx context.Context, name string, to Position) error {
	m, ok := s.member(name)
	if !ok {
		return errors.Join(s.checkOpen(), errNoMember(name))
	}
	opts := s.opts
	opts.NamedIn = m.feed.NamedIn() // the options go on naming the columns that they named at Add
	return s.install(ctx, name, m.table, to, opts, true)
}

func errNoMember(name string) error { return fmt.Errorf("the scanner has no table %q", name) }

// install is Add or, if replace is set, Seek.
func (s *Scanner) install(ctx context.Context, name string, t *Table, from Position, opts feed.Options, replace bool) error {
	if err := s.checkOpen(); err != nil {
		return err
	}
	source := feed.Table{Store: t.store, Versions: t.versions, Pool: t.opts.Pool, Logger: t.opts.Logger}
	f, err := feed.New(ctx, source, from.at, opts, s.memoryShare)
	if err != nil {
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		return &ChangeError{Table: name, Resume: from, Err: err}
	}
	m := &member{name: name, table: t, feed: f, results: make(chan result, 1), delivered: Position{f.Position()}, schema: f.Schema()}

	// The member that is replaced is ended after the unlock, as its goroutine may need the lock.
	var old *member
	defer func() { old.end() }()
	s.mu.Lock()
	defer s.mu.Unlock()
	switch i := s.index(name); {
	case s.checkOpen() != nil:
		return errScannerClosed
	case i < 0 && replace:
		return errNoMember(name)
	case i < 0:
		s.members = append(s.members, m)
	case replace:
		old = s.members[i]
		s.members[i] = m
	default:
		return fmt.Errorf("the scanner already has a table %q", name)
	}
	s.start(m)
	return nil
}

// Remove stops reading a table, if the scanner has it.
func (s *Scanner) Remove(name string) {
	var old *member
	s.mu.Lock()
	if i := s.index(name); i >= 0 {
		old = s.members[i]
		s.members = slices.Delete(s.members, i, i+1)
	}
	s.mu.Unlock()
	old.end()
	s.signal()
}

// Position returns the position after the last batch that Poll delivered of a
// table, or where the table began. It works after Close too.
func (s *Scanner) Position(name string) (Position, bool) {
	m, ok := s.member(name)
	return m.delivered, ok
}

// Schema returns the schema of a table's latest batch or, before the first, the
// one that the table's present columns give.
func (s *Scanner) Schema(name string) (*block.Schema, bool) {
	m, ok := s.member(name)
	return m.schema, ok
}

// member returns a copy of a member.
func (s *Scanner) member(name string) (member, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if i := s.index(name); i >= 0 {
		return *s.members[i], true
	}
	return member{}, false
}

func (s *Scanner) index(name string) int {
	return slices.IndexFunc(s.members, func(m *member) bool { return m.name == name })
}

// memoryShare returns the bytes that one table may use for netting and for its batches.
func (s *Scanner) memoryShare() int64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	return max(s.opts.Memory/int64(max(len(s.members), 1)), 1)
}

// Poll waits for the next batch of any table. It returns io.EOF once every table
// is at the end of its range; a scanner that follows and has no table waits for
// one. If ctx ends first, Poll returns its cause, and nothing is lost.
//
// A fault is a [*ChangeError], returned only after all the good records ahead of
// it. The next Poll tries that table again from the same place, so the error
// comes back at each of its turns until the fault passes or is repaired, or the
// caller uses Seek or Remove.
func (s *Scanner) Poll(ctx context.Context) (ChangeBatch, error) {
	for {
		if ctx.Err() != nil {
			return ChangeBatch{}, context.Cause(ctx)
		}
		if r, ok := s.take(); ok {
			s.signal() // another Poll may be waiting for what is left
			return r.batch, r.err
		}
		select {
		case <-s.wake:
		case <-s.closed:
		case <-ctx.Done():
		}
	}
}

// All yields what Poll returns, until every table is at the end of its range. The caller owns
// each batch. A loop may go on after a [*ChangeError] that is Retriable, and any other error is
// the last thing yielded. A loop that is left loses nothing: the next call goes on from there.
func (s *Scanner) All(ctx context.Context) iter.Seq2[ChangeBatch, error] {
	return func(yield func(ChangeBatch, error) bool) {
		for {
			batch, err := s.Poll(ctx)
			fault, isFault := errors.AsType[*ChangeError](err)
			if !isFault && errors.Is(err, io.EOF) { // a fault may wrap the EOF of a file
				return
			}
			canGoOn := err == nil || isFault && fault.Retriable()
			if !yield(batch, err) || !canGoOn {
				return
			}
		}
	}
}

// Changes yields the records after from, as [Snapshot.Scan] yields rows: the caller owns each
// block, and an error is the last thing yielded. It is safe for concurrent use. A reader that
// has to resume needs the positions that a [Scanner] gives.
func (t *Table) Changes(ctx context.Context, from Position, opts ScannerOptions) iter.Seq2[*block.Block, error] {
	return func(yield func(*block.Block, error) bool) {
		s := NewScanner(opts)
		defer s.Close()
		if err := s.Add(ctx, t.ID(), t, from); err != nil {
			yield(nil, err)
			return
		}
		for batch, err := range s.All(ctx) {
			if !yield(batch.Block, err) || err != nil {
				return
			}
		}
	}
}

// take returns what the first member in turn has ready, if one has.
func (s *Scanner) take() (result, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.checkOpen(); err != nil {
		return result{err: err}, true
	}
	finished := 0
	for i := range s.members {
		at := (s.turn + i) % len(s.members)
		m := s.members[at]
		if m.failed {
			m.failed = false
			s.start(m)
		}
		if r, ok := m.take(); ok {
			s.turn = at + 1
			return r, true
		}
		if m.finished {
			finished++
		}
	}
	awaitsFirstTable := s.opts.Follow && len(s.members) == 0
	return result{err: io.EOF}, finished == len(s.members) && !awaitsFirstTable
}

// start runs m's feed from where it is. The scanner's lock is held, and any
// earlier goroutine of m has sent its last result.
func (s *Scanner) start(m *member) {
	ctx, stop := context.WithCancel(context.Background())
	stopped := make(chan struct{})
	m.stop = stop
	m.stopped = stopped
	s.running.Go(func() {
		defer close(stopped)
		defer stop()
		m.run(ctx, s.signal)
	})
}

// signal makes one waiting Poll look again.
func (s *Scanner) signal() {
	select {
	case s.wake <- struct{}{}:
	default:
	}
}

func (s *Scanner) checkOpen() error {
	select {
	case <-s.closed:
		return errScannerClosed
	default:
		return nil
	}
}

// Close wakes a waiting Poll, waits for the scanner's goroutines and releases
// their files and memory. Delivered batches stay valid. A second call does nothing.
func (s *Scanner) Close() {
	s.mu.Lock()
	if s.checkOpen() == nil {
		close(s.closed)
	}
	members := slices.Clone(s.members)
	s.mu.Unlock()
	for _, m := range members {
		m.stop()
	}
	for _, m := range members {
		m.end()
	}
	s.running.Wait()
}
