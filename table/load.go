package table

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"sync"
	"unicode/utf8"

	"github.com/cowseg/cowseg/binlog"
	"github.com/cowseg/cowseg/block"
	"github.com/cowseg/cowseg/flush"
	"github.com/cowseg/cowseg/table/internal/deltalog"
	"github.com/cowseg/cowseg/table/internal/versions"
)

// LoadOptions describe one load. The zero value writes whole rows.
type LoadOptions struct {
	// Label, if set, makes the load safe to send again: a label that has
	// committed is a duplicate for the table's LabelRetention.
	Label string
	// Source, if set, commits Offset with the load. An offset at or below the
	// source's stored one is a duplicate, for good.
	Source string
	Offset int64

	// Columns are the columns of a partial update, or of a load that only
	// deletes. They include the key. Nil means all.
	Columns []string
	// PartialRows lets each row have its own columns: the key and any of the others. It updates just
	// those. See [Load.ApplyPartial] and [flush.Options.PartialRows].
	PartialRows bool
	// IgnoreSequence applies every row, whatever its sequence value, as a replica must the changes of
	// its source. See [flush.Options.IgnoreSequence].
	IgnoreSequence bool
	// UpdateOnly makes any new key an error.
	UpdateOnly bool
	// SkipUnchanged neither writes nor logs a key for which the load comes to the row that the table
	// holds at the commit. See [flush.Options.SkipUnchanged].
	SkipUnchanged bool
	// Replace makes the load all that the table holds after its commit, as if it had gone into an empty
	// table: every other row is deleted, and every older tombstone goes. With a key, only the differences
	// are written and logged. It needs format 2 and whole rows, and neither UpdateOnly nor UnchangedSince.
	Replace bool
	// UnchangedSince, unless nil, is the snapshot from which the load's rows were worked out.
	// Commit fails with flush.ErrConflict if the table no longer holds what the snapshot does for
	// a key that the load writes or deletes; see [flush.Options.UnchangedSince]. The snapshot must
	// be of this Table, and open until Begin returns. The load cannot be prepared.
	UnchangedSince *Snapshot
	// Sorted promises rows in key order, which are flushed without a memtable.
	Sorted bool
	// MemtableSize is the size in bytes at which rows are flushed. Zero is flush's default.
	MemtableSize int64
	// MaxTablets is the most tablets that the load may touch. One more fails it with a
	// *column.LimitError. Zero is flush's default.
	MaxTablets int
}

// maxNameBytes bounds a label or a source's name, which the log keeps for good.
const maxNameBytes = 1024

func (o LoadOptions) check() error {
	for _, name := range []struct{ kind, text string }{{"label", o.Label}, {"source", o.Source}} {
		if len(name.text) > maxNameBytes || !utf8.ValidString(name.text) {
			return fmt.Errorf("a %s must be valid UTF-8 of at most %d bytes", name.kind, maxNameBytes)
		}
	}
	if o.Source == "" && o.Offset != 0 {
		return errors.New("an offset needs a source")
	}
	return nil
}

// Load is a set of writes and deletes that commits whole or not at all. Its
// methods are safe for concurrent use, so many senders can feed one load. It
// must be closed.
type Load struct {
	table  *Table
	opts   LoadOptions
	tx     *transaction
	writer *flush.Writer
	begun  *versions.Version // pinned until Close
	read   *versions.Version // that of UnchangedSince, or nil; pinned until Close
	linked bool              // its change files hold links

	ended context.Context // done once the load is cancelled, with the cause
	end   context.CancelCauseFunc

	// sent is true while the log names, or may name, the load's files.
	sentMu sync.Mutex
	sent   bool

	commitMu  sync.Mutex // held by Commit and Close; guards what follows
	finished  bool
	result    flush.Result
	basis     *versions.Version // the version on which result can be committed; nil if it needs a rebase
	committed *Commit
	prepared  *Prepared
	replacer  *replacer // nil unless the load replaces the table
	closed    bool
}

// Begin starts a load on the newest version. ctx governs only this call. If
// the label or offset has committed before, the error is a *DuplicateError, and if a
// prepared load has the label, a *LabelHeldError.
func (t *Table) Begin(ctx context.Context, opts LoadOptions) (*Load, error) {
	if err := opts.check(); err != nil {
		return nil, err
	}
	return t.open(ctx, func(ctx context.Context, l *Load) (*flush.Writer, error) {
		l.opts = opts
		return l.newWriter(ctx)
	})
}

// WithLoad begins a load, calls fill with it, commits it if fill returns nil, and closes it. fill
// only borrows the load. After any error but ErrUnknownOutcome, the table holds no part of the load.
// After that one it may hold all of it, and only a Label or an Offset makes it safe to try again.
// WithLoad is safe for concurrent use.
func (t *Table) WithLoad(ctx context.Context, opts LoadOptions, fill func(*Load) error) (Commit, error) {
	l, err := t.Begin(ctx, opts)
	if err != nil {
		return Commit{}, err
	}
	defer l.Close() // a file that it cannot remove is left for vacuum
	if err := fill(l); err != nil {
		return Commit{}, err
	}
	return l.Commit(ctx)
}

// open returns a load on the newest version, which newWriter completes.
func (t *Table) open(ctx context.Context, newWriter func(context.Context, *Load) (*flush.Writer, error)) (*Load, error) {
	ctx, leave, err := t.enter(ctx)
	if err != nil {
		return nil, err
	}
	defer leave()
	v, err := t.versions.PinNewest(ctx)
	if err != nil {
		return nil, withCause(ctx, err)
	}
	l := &Load{table: t, tx: t.begin(OperationLoad, v), begun: v, basis: v}
	l.tx.plan = l.plan
	l.tx.sending = l.setSent
	l.writer, err = newWriter(ctx, l)
	if err != nil {
		l.unpin()
		err = t.explain(ctx, v, err)
		if errors.Is(err, ErrExpired) {
			return t.open(ctx, newWriter) // on the version that has superseded v
		}
		return nil, explainClosedPool(err)
	}
	l.ended, l.end = context.WithCancelCause(context.Background())

	// If the table's Close has already collected the loads, this one closes itself.
	t.mu.Lock()
	t.loads[l] = struct{}{}
	tooLate := t.closed.Err() != nil
	t.mu.Unlock()
	if tooLate {
		return nil, errors.Join(errTableClosed, l.Close())
	}
	return l, nil
}

func (l *Load) newWriter(ctx context.Context) (*flush.Writer, error) {
	t := l.table
	v := l.begun
	if err := t.checkDuplicate(ctx, v, l.opts, t.nowMilli()); err != nil {
		return nil, err
	}
	history, err := t.versions.History(ctx, v)
	if err != nil {
		return nil, err
	}
	read, err := l.pinUnchangedSince(ctx)
	if err != nil {
		return nil, err
	}
	l.linked = v.Def.Binlog == binlog.Linked
	if l.opts.Replace {
		if err := l.turnToReplace(); err != nil {
			return nil, err
		}
	}
	opts := t.writerOptions(v, history, l.opts)
	opts.Name = l.tx.fileName
	opts.UnchangedSince = read
	return t.opts.Pool.NewWriter(opts)
}

// writerOptions returns those of a load on v, but for Name and UnchangedSince.
func (t *Table) writerOptions(v *versions.Version, history flush.History, o LoadOptions) flush.Options {
	return flush.Options{
		Schema: v.Def.Schema, Store: t.store, History: history, Binlog: v.Def.Binlog, Segment: v.Def.SegmentOptions(),
		Layout: v.Def.Layout, MaxSegmentRows: segmentRowLimit(v), WriteOnce: v.Format() == deltalog.Format2,
		Columns: o.Columns, UpdateOnly: o.UpdateOnly, Sorted: o.Sorted, MemtableSize: o.MemtableSize, MaxTablets: o.MaxTablets,
		SkipUnchanged: o.SkipUnchanged, PartialRows: o.PartialRows, Replace: o.Replace, IgnoreSequence: o.IgnoreSequence,
	}
}

// segmentRowLimit bounds the deletion vectors of a load's segments. A table without a key seldom has any.
func segmentRowLimit(v *versions.Version) int {
	if v.Keyed() {
		return maxSegmentRows
	}
	return 0
}

// pinUnchangedSince sets l.read and returns its History, or nil if the load has no such option.
func (l *Load) pinUnchangedSince(ctx context.Context) (flush.History, error) {
	s := l.opts.UnchangedSince
	if s == nil {
		return nil, nil
	}
	if s.table != l.table {
		return nil, errors.New("UnchangedSince is a snapshot of another Table")
	}
	// The pin comes first. If the snapshot is open after it, its version was never without one.
	l.read = s.v
	l.table.versions.Pin(s.v)
	if err := s.checkOpen(); err != nil {
		return nil, fmt.Errorf("UnchangedSince: %w", err)
	}
	history, err := l.table.versions.History(ctx, s.v)
	return history, l.explainRead(ctx, err)
}

// explainRead makes a conflict of an error that is due to another handle's vacuum of l.read.
// The keys can no longer be compared, and the remedy is the same: to read them again.
func (l *Load) explainRead(ctx context.Context, err error) error {
	if l.read == nil || !errors.Is(err, fs.ErrNotExist) || !errors.Is(l.table.explain(ctx, l.read, err), ErrExpired) {
		return err
	}
	return fmt.Errorf("%w: a vacuum has dropped version %d, from which its keys were read", flush.ErrConflict, l.read.Number())
}

func (l *Load) unpin() {
	l.table.versions.Unpin(l.begun)
	if l.read != nil {
		l.table.versions.Unpin(l.read)
	}
}

// fileName names a file that package flush writes for the transaction.
func (tx *transaction) fileName(kind flush.FileKind, n int) string {
	dir := deltalog.SpillDir
	switch kind {
	case flush.SegmentFile:
		dir = deltalog.DataDir
	case flush.ChangeFile:
		dir = deltalog.ChangeDir
	}
	return deltalog.FileName(dir, tx.id, n)
}

// ID returns the load's unique id, which its files and its commit carry.
func (l *Load) ID() string { return l.tx.id.String() }

// Schema returns the table's schema when the load began. A column added since
// is not the load's to write.
func (l *Load) Schema() *block.Schema { return l.begun.Def.Schema }

// Write inserts or replaces rows. It borrows them, matches their columns by
// name, and may wait for memory. See [flush.Writer.Write].
func (l *Load) Write(ctx context.Context, rows block.View) error {
	return l.explain(ctx, l.writer.Write(ctx, rows))
}

// Delete deletes the keys of rows, which it borrows. See [flush.Writer.Delete].
func (l *Load) Delete(ctx context.Context, rows block.View) error {
	return l.explain(ctx, l.writer.Delete(ctx, rows))
}

// Apply deletes the rows for which deletes is true and writes the others. It
// borrows both. See [flush.Writer.Apply].
func (l *Load) Apply(ctx context.Context, rows block.View, deletes []bool) error {
	return l.explain(ctx, l.writer.Apply(ctx, rows, deletes))
}

// ApplyPartial is Apply for a load with PartialRows. Row i lacks the column c of rows if absent[c][i]
// is true, and then keeps its stored value there. It borrows all three. See [flush.Writer.ApplyPartial].
func (l *Load) ApplyPartial(ctx context.Context, rows block.View, deletes []bool, absent map[string][]bool) error {
	return l.explain(ctx, l.writer.ApplyPartial(ctx, rows, deletes, absent))
}

// TryApply is Apply that never waits. See [flush.Writer.TryApply].
func (l *Load) TryApply(rows block.View, deletes []bool) (ready <-chan struct{}, err error) {
	ready, err = l.writer.TryApply(rows, deletes)
	return ready, explainClosedPool(err)
}

// Stats returns the counters of the load's flushes.
func (l *Load) Stats() flush.Stats { return l.writer.Stats() }

// Err returns the cause of the load's failure or cancellation, or nil.
func (l *Load) Err() error { return explainClosedPool(l.writer.Err()) }

// Cancel ends the load: the calls in flight and later ones get cause. It comes
// too late for a commit that is already on its way to the store, so it is
// Commit that tells what happened.
func (l *Load) Cancel(cause error) {
	l.sentMu.Lock()
	defer l.sentMu.Unlock()
	l.end(cause)
	if !l.sent {
		l.writer.Cancel(context.Cause(l.ended))
	}
}

// setSent records whether the commit is on its way to the store. It returns the
// cause if the load was cancelled, and passes on a Cancel that had to wait for a put.
func (l *Load) setSent(sent bool) error {
	l.sentMu.Lock()
	defer l.sentMu.Unlock()
	cause := context.Cause(l.ended)
	l.sent = sent && cause == nil
	if cause != nil {
		l.writer.Cancel(cause)
	}
	return cause
}

// explain adds the table's side to an error of the load's writer: that the pool was
// closed, or that a vacuum has removed a file which the load needs.
func (l *Load) explain(ctx context.Context, err error) error {
	// The cause that Cancel was given may be about any file, such as one of the caller's input.
	if l.ended.Err() != nil && errors.Is(err, context.Cause(l.ended)) {
		return explainClosedPool(err)
	}
	err = l.explainRead(ctx, err)
	if !errors.Is(err, fs.ErrNotExist) {
		l.table.forgetDamaged(err)
		return adviseRepair(explainClosedPool(err))
	}
	err = l.table.explain(ctx, l.begun, err)
	if overdue := l.tx.checkDue(l.table.versions.Seen()); overdue != nil {
		return fmt.Errorf("%w: %w", overdue, err)
	}
	return err
}

// Close returns the load's memory. Unless the load is committed or prepared, or may be,
// Close cancels it and removes its files; any that it cannot remove are left
// for vacuum. A second call does nothing.
func (l *Load) Close() error {
	l.Cancel(errLoadClosed)
	l.commitMu.Lock()
	defer l.commitMu.Unlock()
	if l.closed {
		return nil
	}
	l.closed = true
	if l.committed != nil || l.prepared != nil || l.tx.unsettled != nil {
		l.writer.Keep()
	} else {
		l.discardEarlyVectors(context.Background())
	}
	if l.committed != nil {
		l.writer.DropToken() // of the prepared load that this commits, or of a Prepare that failed
	}
	if l.replacer != nil {
		// A prepared load names none of the replacer's files: its commit writes its own.
		inDoubt := l.tx.unsettled != nil && l.tx.operation != OperationPrepare
		l.replacer.removeUnused(context.Background(), l.committed != nil || inDoubt)
	}
	err := l.writer.Close()
	t := l.table
	l.unpin()
	t.mu.Lock()
	defer t.mu.Unlock()
	delete(t.loads, l)
	return err
}
