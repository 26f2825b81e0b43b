package deltalog

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"iter"
	"log/slog"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/cowseg/cowseg/flush"
	"github.com/cowseg/cowseg/storage"
)

// countingStore counts the calls and bytes that reading the log costs.
type countingStore struct {
	storage.Store
	opens, lists, bytesRead, bytesPut atomic.Int64
}

func (s *countingStore) Open(ctx context.Context, name string) (storage.File, error) {
	s.opens.Add(1)
	f, err := s.Store.Open(ctx, name)
	if err == nil {
		s.bytesRead.Add(f.Size())
	}
	return f, err
}

func (s *countingStore) Put(ctx context.Context, name string, data []byte) error {
	s.bytesPut.Add(int64(len(data)))
	return s.Store.Put(ctx, name, data)
}

func (s *countingStore) List(ctx context.Context, prefix, after string) iter.Seq2[storage.Info, error] {
	s.lists.Add(1)
	return s.Store.List(ctx, prefix, after)
}

// testLog writes a log whose version v has the time v and the label "l<v>",
// and replaces the oldest of three live files.
type testLog struct {
	*Log
	t      *testing.T
	store  *countingStore
	states []*State
}

func newTestLog(t *testing.T, last int64) *testLog {
	l := &testLog{t: t, store: &countingStore{Store: storage.NewMemory()}}
	l.Log = New(l.store, slog.New(slog.DiscardHandler))
	l.growTo(last)
	return l
}

func (l *testLog) head() *State {
	if len(l.states) == 0 {
		return Empty()
	}
	return l.states[len(l.states)-1]
}

func (l *testLog) next() *Commit {
	s := l.head()
	v := s.Head.Version + 1
	c := &Commit{Info: Info{ID: NewID(v).String(), Parent: s.Head.ID, Version: v, Timestamp: v, Operation: "load"}}
	if v == 0 {
		c.Protocol, c.Metadata = newProtocol(Format1, true, true), newMetadata("id", 1, "{}", map[string]string{"a": "b"})
		return c
	}
	c.Label, c.Txns = fmt.Sprint("l", v), map[string]int64{SourceTxn("s"): v % 2}
	f := &File{Path: FileName(DataDir, NewID(v), 0), Size: 10, Order: s.NextOrder(), Rows: 5, MinKey: []byte{1}, MaxKey: []byte{0xff, 0}}
	if v%2 == 0 {
		var err error
		f.Vector, err = NewVectorSet(Format1, v).Add(bytes.Repeat([]byte{7}, int(v%4)*maxInlineBytes/2+1), 2)
		require.NoError(l.t, err)
	}
	f.Tablet = flush.Tablet{Partition: []string{"", "2026-03"}[v%2], Bucket: int(v % 3)}
	c.Added = []*File{f}
	c.Changes = []ChangeFile{{Path: FileName(ChangeDir, NewID(v), 0), Size: 3, Records: 5, Tablet: f.Tablet, CDC: true}}
	if s.Files.Len() == 3 {
		c.Removed = []Removal{s.Files.byOrder.At(0).Removal()}
	}
	return c
}

func (l *testLog) growTo(last int64) {
	ctx := l.t.Context()
	for l.head().Head.Version < last {
		c := l.next()
		s, err := l.head().Apply(c)
		require.NoError(l.t, err)
		require.NoError(l.t, l.Put(ctx, c.Version, c.ID, encoded(l.t, c)))
		l.states = append(l.states, s)
		if c.Version > 0 && c.Version%CheckpointInterval == 0 {
			require.NoError(l.t, l.IndexLabels(ctx, s.Head, Expiry{}))
			require.NoError(l.t, l.Checkpoint(ctx, s))
		}
	}
}

func encoded(t *testing.T, c *Commit) []byte {
	data, err := c.Encode(Format1)
	require.NoError(t, err)
	return data
}

func (l *testLog) read(name string) []byte {
	data, err := storage.ReadFile(l.t.Context(), l.store, name)
	require.NoError(l.t, err)
	return data
}

func (l *testLog) write(name string, data []byte) {
	require.NoError(l.t, l.store.Put(l.t.Context(), name, data))
}

func (l *testLog) remove(name string) { require.NoError(l.t, l.store.Remove(l.t.Context(), name)) }

func (l *testLog) requireWhole() {
	l.t.Helper()
	s, err := l.Latest(l.t.Context())
	require.NoError(l.t, err)
	require.True(l.t, s.Equal(l.head()), "got version %d, want %d", s.Head.Version, l.head().Head.Version)
}

func (l *testLog) audit() []error {
	problems, err := l.Audit(l.t.Context(), 0, l.head().Head.Version, func(*Commit, *State) error { return nil })
	require.NoError(l.t, err)
	return problems
}

func TestCommitSurvivesEncoding(t *testing.T) {
	l := newTestLog(t, -1)
	for v := range int64(7) {
		want := l.next()
		got, err := decodeCommit(encoded(t, want), v)
		require.NoError(t, err)
		require.Equal(t, want, got)
		l.growTo(v)
	}
}

func TestAnyChangedOrCutCommitIsRefused(t *testing.T) {
	data := newTestLog(t, 4).read(CommitName(4))
	for i := range data {
		changed := slices.Clone(data)
		changed[i] ^= 1
		_, err := decodeCommit(changed, 4)
		require.Error(t, err, "byte %d changed", i)
		_, err = decodeCommit(data[:i], 4)
		require.Error(t, err, "cut at %d", i)
	}
	_, err := decodeCommit(data, 5)
	require.ErrorContains(t, err, "it holds version 4")
}

func TestEveryVersionReplays(t *testing.T) {
	l := newTestLog(t, -1)
	_, err := l.Latest(t.Context())
	require.ErrorIs(t, err, ErrNoTable)
	for v := range int64(2*CheckpointInterval + 3) {
		l.growTo(v)
		l.requireWhole()
	}
	for v, want := range l.states {
		got, err := l.At(t.Context(), int64(v))
		require.NoError(t, err)
		require.True(t, got.Equal(want), "version %d", v)
		got, err = l.Refresh(t.Context(), want)
		require.NoError(t, err)
		require.True(t, got.Equal(l.head()), "from version %d", v)
	}
	require.Empty(t, l.audit())
}

func TestMissingCommitsAreAnErrorNotAShorterTable(t *testing.T) {
	for _, tc := range []struct{ last, from, to int64 }{
		{5, 0, 0}, {5, 2, 4}, {40, 32, 33}, {40, 39, 39}, {60, 33, 59}, {32, 32, 32},
	} {
		l := newTestLog(t, tc.last)
		for v := tc.from; v <= tc.to; v++ {
			l.remove(CommitName(v))
		}
		_, err := l.Latest(t.Context())
		require.ErrorIs(t, err, ErrCorrupt, "%+v", tc)
		require.ErrorContains(t, err, CommitName(tc.from))
	}

	l := newTestLog(t, 5)
	l.remove(CommitName(4))
	_, err := l.Refresh(t.Context(), l.states[3])
	require.ErrorIs(t, err, ErrCorrupt)
}

func TestAnotherLogIsNotMistakenForOurs(t *testing.T) {
	l, other := newTestLog(t, 3), newTestLog(t, 4)
	for _, s := range other.states {
		_, err := l.Refresh(t.Context(), s)
		require.ErrorIs(t, err, ErrReplaced)
	}
	l.write(CommitName(4), other.read(CommitName(4)))
	_, err := l.Latest(t.Context())
	require.ErrorContains(t, err, "does not follow version 3")
}

func TestDerivedFilesAreOnlyAShortcut(t *testing.T) {
	const last = 2 * CheckpointInterval
	flip := func(l *testLog, name string) {
		data := l.read(name)
		data[len(data)/2] ^= 0x10
		l.write(name, data)
	}
	for name, tc := range map[string]struct {
		harm     func(l *testLog)
		problems int
	}{
		"no pointer":         {harm: func(l *testLog) { l.remove(pointerName) }},
		"torn pointer":       {harm: func(l *testLog) { l.write(pointerName, []byte(`{"vers`)) }},
		"stale pointer":      {harm: func(l *testLog) { l.write(pointerName, []byte(`{"version":1}`)) }},
		"no checkpoint":      {harm: func(l *testLog) { l.remove(checkpointName(last)) }},
		"no run":             {harm: func(l *testLog) { l.remove(runName(last)) }},
		"changed checkpoint": {harm: func(l *testLog) { flip(l, checkpointName(last)) }, problems: 1},
		"changed run":        {harm: func(l *testLog) { flip(l, runName(last)) }, problems: 1},
		"cut checkpoint":     {harm: func(l *testLog) { l.write(checkpointName(last), l.read(checkpointName(last))[:99]) }, problems: 1},
		"misplaced checkpoint": {
			harm:     func(l *testLog) { l.write(checkpointName(last), l.read(checkpointName(CheckpointInterval))) },
			problems: 1,
		},
		"other engines' files": {harm: func(l *testLog) {
			l.write(checkpointName(last+2), []byte("PAR1 not ours PAR1"))
			l.write(pointerName, fmt.Appendf(nil, `{"version":%d,"size":3,"checksum":"x"}`, last+2))
			l.write(logDir+"00000000000000000001.00000000000000000099.compacted.json", nil)
			l.write(logDir+"00000000000000000099.crc", nil)
		}},
	} {
		t.Run(name, func(t *testing.T) {
			l := newTestLog(t, last+5)
			tc.harm(l)
			l.requireWhole()
			labels, err := l.Labels(t.Context(), 0, last+5, Expiry{})
			require.NoError(t, err)
			require.Len(t, labels, last+5)
			require.Len(t, l.audit(), tc.problems)
			listed, err := l.LastListed(t.Context())
			require.NoError(t, err)
			require.EqualValues(t, last+5, listed)
		})
	}
}

func TestLongLogCostsNoMoreToOpenOrToExtend(t *testing.T) {
	const stretch = CheckpointInterval * CheckpointInterval
	l := newTestLog(t, 100)
	cost := func() (opens, bytes int64) {
		l.store.opens.Store(0)
		l.store.bytesRead.Store(0)
		l.requireWhole()
		require.Zero(t, l.store.lists.Load())
		return l.store.opens.Load(), l.store.bytesRead.Load()
	}
	shortOpens, shortBytes := cost()
	l.growTo(stretch)
	first := l.store.bytesPut.Swap(0)
	l.growTo(2 * stretch)
	require.InEpsilon(t, first, l.store.bytesPut.Load(), 0.1, "bytes of checkpoints and labels")
	l.growTo(2*stretch + 100)
	longOpens, longBytes := cost()
	require.Equal(t, shortOpens, longOpens)
	require.InEpsilon(t, shortBytes, longBytes, 0.1)

	requireLabels := func(after, since int64) {
		t.Helper()
		labels, err := l.Labels(t.Context(), after, l.head().Head.Version, Expiry{Since: since})
		require.NoError(t, err)
		var want []Label
		for v := max(after+1, since); v <= l.head().Head.Version; v++ {
			want = append(want, Label{Name: fmt.Sprint("l", v), Version: v, Timestamp: v})
		}
		require.Equal(t, want, labels)
	}
	l.store.opens.Store(0)
	requireLabels(0, 0)
	require.EqualValues(t, 2+3+4+1, l.store.opens.Load(), "long runs, short runs, commits, and the start of the log")
	requireLabels(stretch+5, 0)
	requireLabels(0, stretch+40)
	require.Empty(t, l.audit())

	obsolete, err := l.Obsolete(t.Context(), 0, 2*stretch+40, stretch+40)
	require.NoError(t, err)
	for _, f := range obsolete {
		l.remove(f.Name)
	}
	var left []string
	for f, err := range l.store.Store.List(t.Context(), "", "") {
		require.NoError(t, err)
		if _, ok := parseLogName(f.Name, commitSuffix); !ok {
			left = append(left, f.Name)
		}
	}
	require.Equal(t, []string{
		runName(2048), runName(2080), runName(2112), runName(2144),
		checkpointName(2080), checkpointName(2112), checkpointName(2144), pointerName,
	}, left)
	requireLabels(0, stretch+40)
}

// lossyStore fails the next puts, before or after they take effect.
type lossyStore struct {
	storage.Store
	failures int
	applied  bool
}

var errLost = errors.New("connection reset")

func (s *lossyStore) PutIfAbsent(ctx context.Context, name string, data []byte) error {
	if s.failures == 0 {
		return s.Store.PutIfAbsent(ctx, name, data)
	}
	s.failures--
	if s.applied {
		_ = s.Store.PutIfAbsent(ctx, name, data)
	}
	return errLost
}

func TestLostReplyIsSettledByAskingAgain(t *testing.T) {
	for _, applied := range []bool{false, true} {
		for _, failures := range []int{1, putAttempts} {
			l := newTestLog(t, 0)
			ours, theirs := l.next(), l.next()
			lossy := New(&lossyStore{Store: l.store, failures: failures, applied: applied}, l.logger)
			err := lossy.Put(t.Context(), 1, ours.ID, encoded(t, ours))
			if failures == putAttempts {
				require.ErrorIs(t, err, ErrUnknownOutcome)
				require.ErrorIs(t, err, errLost)
				err = lossy.Put(t.Context(), 1, ours.ID, encoded(t, ours))
			}
			require.NoError(t, err)
			require.ErrorIs(t, lossy.Put(t.Context(), 1, theirs.ID, encoded(t, theirs)), ErrConflict)
		}
	}
}

func TestUnknownFeatureIsRefused(t *testing.T) {
	l := newTestLog(t, 0)
	c := l.next()
	c.Protocol = newProtocol(Format2, false, false)
	c.Protocol.WriterFeatures = append(c.Protocol.WriterFeatures, "cowsegV3")
	require.NoError(t, l.Put(t.Context(), 1, c.ID, encoded(t, c)))
	_, err := l.Latest(t.Context())
	require.ErrorIs(t, err, errors.ErrUnsupported)
	require.ErrorContains(t, err, "cowsegV3")
}

func TestCommitMustFitTheFilesBeforeIt(t *testing.T) {
	l := newTestLog(t, 3)
	live := slices.Collect(l.head().Files.All())
	for want, c := range map[string]Commit{
		"it removes data/other": {Removed: []Removal{{Path: "data/other"}}},
		"that deletion vector":  {Removed: []Removal{{Path: live[1].Path}}},
		"in the place of":       {Added: live[:1]},
	} {
		c.Info = l.next().Info
		_, err := l.head().Apply(&c)
		require.ErrorIs(t, err, ErrCorrupt)
		require.ErrorContains(t, err, want)
	}
}
