package deltalog

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/cowseg/cowseg/internal/parallel"
	"github.com/cowseg/cowseg/internal/retry"
	"github.com/cowseg/cowseg/storage"
)

// Log is the commit log in one store. It is safe for concurrent use.
type Log struct {
	store  storage.Store
	logger *slog.Logger
	// sawUnfinished is set once the end of the log has been the hole of an unfinished backup.
	sawUnfinished atomic.Bool
	start         atomic.Int64 // the highest start of the log that was met
}

// New returns the log in store. The logger hears of damage that was worked around.
func New(store storage.Store, logger *slog.Logger) *Log { return &Log{store: store, logger: logger} }

// Read returns a commit. If its file is missing, the error matches fs.ErrNotExist.
func (l *Log) Read(ctx context.Context, version int64) (*Commit, error) {
	return load(ctx, l.store, CommitName(version), func(data []byte) (*Commit, error) {
		return decodeCommit(data, version)
	})
}

// ReadInfo is Read for a caller that needs no actions.
func (l *Log) ReadInfo(ctx context.Context, version int64) (Info, error) {
	return load(ctx, l.store, CommitName(version), func(data []byte) (Info, error) {
		info, _, err := decodeInfo(data, version)
		return info.Info, err
	})
}

// load reads and decodes a whole file. What decode refuses is a *CorruptionError.
func load[T any](ctx context.Context, files storage.Files, name string, decode func([]byte) (T, error)) (T, error) {
	var none T
	f, err := files.Open(ctx, name)
	if err != nil {
		return none, err
	}
	defer f.Close()
	data := make([]byte, f.Size())
	if err := f.ReadAt(ctx, data, 0); err != nil {
		return none, err
	}
	value, err := decode(data)
	if err != nil {
		evict(f)
		return none, &CorruptionError{File: name, Err: err}
	}
	return value, nil
}

// evict keeps a cache from serving damaged bytes again.
func evict(f storage.File) {
	if c, ok := f.(storage.Cached); ok {
		c.Evict()
	}
}

// dispensable reports whether err says that a file derived from the commits is
// absent or of no use, so that the caller should do without it.
func (l *Log) dispensable(ctx context.Context, err error) bool {
	if errors.Is(err, ErrCorrupt) {
		l.logger.WarnContext(ctx, "passing over a damaged file", "error", err)
		return true
	}
	return errors.Is(err, fs.ErrNotExist)
}

// Commits yields the commits from first to last, which are known to have
// happened: one that is missing is corruption, or ErrExpired if vacuum has removed it. It reads ahead.
func (l *Log) Commits(ctx context.Context, first, last int64) iter.Seq2[*Commit, error] {
	return inOrder(ctx, l, first, last, l.Read)
}

// Infos is Commits for a caller that needs no actions.
func (l *Log) Infos(ctx context.Context, first, last int64) iter.Seq2[Info, error] {
	return inOrder(ctx, l, first, last, l.ReadInfo)
}

// Survivors is Commits for a caller that can do without those that are missing or damaged.
// It yields an empty commit for each of them.
func (l *Log) Survivors(ctx context.Context, first, last int64) iter.Seq2[*Commit, error] {
	return inOrder(ctx, l, first, last, func(ctx context.Context, version int64) (*Commit, error) {
		c, err := l.Read(ctx, version)
		if IsLost(err) {
			return &Commit{Info: Info{Version: version}}, nil
		}
		return c, err
	})
}

// KnownInfo is ReadInfo for a commit that is known to have happened.
func (l *Log) KnownInfo(ctx context.Context, version int64) (Info, error) {
	info, err := l.ReadInfo(ctx, version)
	return info, mustExist(version, err)
}

// mustExist turns the absence of a commit that is known to have happened into corruption.
func mustExist(version int64, err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return errMissing(version)
	}
	return err
}

func errMissing(version int64) error {
	return &CorruptionError{File: CommitName(version), Err: errors.New("the file is missing")}
}

type fetched[T any] struct {
	value T
	err   error
}

// fetch reads n consecutive versions at once, so that an object store costs
// one round trip for all of them.
func fetch[T any](ctx context.Context, first, n int64, read func(context.Context, int64) (T, error)) []fetched[T] {
	out := make([]fetched[T], n)
	// Each version has an outcome of its own, so no failure stops the others.
	_ = parallel.Each(ctx, len(out), len(out), func(ctx context.Context, i int) error {
		out[i].value, out[i].err = read(ctx, first+int64(i))
		return nil
	})
	return out
}

// inOrder yields what read returns for each version from first to last, up to the first error.
func inOrder[T any](ctx context.Context, l *Log, first, last int64, read func(context.Context, int64) (T, error)) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		for v := first; v <= last; {
			batch := fetch(ctx, v, min(CheckpointInterval, last-v+1), read)
			if err := l.checkKept(ctx, v); err != nil {
				var none T
				yield(none, err)
				return
			}
			for _, f := range batch {
				if !yield(f.value, mustExist(v, f.err)) || f.err != nil {
					return
				}
				v++
			}
		}
	}
}

const (
	putAttempts = 4
	putTimeout  = 2 * time.Minute
)

// putRetries repeats a put after any failure, since only an answer settles the commit.
var putRetries = retry.Policy{
	Retriable:    func(err error) bool { return !errors.Is(err, ErrConflict) },
	Attempts:     putAttempts,
	FirstPause:   2 * time.Millisecond,
	LongestPause: 8 * time.Millisecond,
}

// Put writes the encoded commit with this id. It returns nil if the commit
// holds the version, and ErrConflict if another one does. After ErrUnknownOutcome
// the commit may yet appear, so its files must stay, and calling Put again is the
// way to find out. After any other error this call has written nothing.
//
// Cancelling ctx does not stop it, as that would only lose the answer.
func (l *Log) Put(ctx context.Context, version int64, id string, data []byte) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), putTimeout)
	defer cancel()
	var unanswered error // the first failure that leaves the outcome open
	err := putRetries.Do(ctx, func() error {
		err := l.putOnce(ctx, version, id, data)
		if unanswered == nil && !errors.Is(err, storage.ErrNotWritten) {
			unanswered = err
		}
		return err
	})
	switch {
	case err == nil, errors.Is(err, ErrConflict):
		return err
	case unanswered == nil:
		return fmt.Errorf("the commit of version %d failed: %w", version, err)
	}
	return fmt.Errorf("version %d: %w: %w", version, ErrUnknownOutcome, unanswered)
}

func (l *Log) putOnce(ctx context.Context, version int64, id string, data []byte) error {
	err := l.store.PutIfAbsent(ctx, CommitName(version), data)
	if !errors.Is(err, fs.ErrExist) {
		return err
	}
	// The file may be ours even on the first attempt: the store may have retried by itself.
	holder, err := l.ReadInfo(ctx, version)
	if err == nil && holder.ID != id {
		return ErrConflict
	}
	return err
}
