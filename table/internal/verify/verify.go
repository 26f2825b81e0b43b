// Package verify checks a table's files against its log, and its binlog against
// its rows. table.Verify lists the checks.
package verify

import (
	"context"
	"errors"
	"slices"

	"github.com/cowseg/cowseg/internal/schemachange"
	"github.com/cowseg/cowseg/segment"
	"github.com/cowseg/cowseg/storage"
	"github.com/cowseg/cowseg/table/internal/deltalog"
	"github.com/cowseg/cowseg/table/internal/versions"
)

// Result has the fields of table.VerifyResult, which documents them.
type Result struct {
	Version       int64
	OldestVersion int64
	Commits       int64
	Segments      int
	ChangeFiles   int
	Bytes         int64
	Rows          int64
}

// Run checks the table up to newest, which the caller has pinned in set. It goes
// on past a bad file, and the error joins all that it found.
func Run(ctx context.Context, store storage.Store, log *deltalog.Log, set *versions.Set, newest *versions.Version) (Result, error) {
	c := verifier{store: store, log: log, versions: set, newest: newest, checked: map[string]error{}, added: map[string]*deltalog.File{}}
	c.cache = segment.NewCache(store, 0)
	defer c.cache.Close()
	err := c.run(ctx)
	return c.result, err
}

// verifier is the state of one Run.
type verifier struct {
	store    storage.Store
	log      *deltalog.Log
	versions *versions.Set
	newest   *versions.Version
	cache    *segment.Cache // for images; not the table's, which may hold files that have since been damaged

	stretches stretches
	result    Result
	problems  []error
	checked   map[string]error // the outcome for each segment, by its path
	rows      int64            // of the last version replayed
	changed   digest           // what the binlog has added and taken away since the oldest version

	added map[string]*deltalog.File // each segment as it was last added, by its path
}

func (c *verifier) run(ctx context.Context) error {
	c.result = Result{Version: c.newest.Number(), OldestVersion: c.newest.OldestVersion(), Rows: c.newest.LiveRows()}
	derived, err := c.log.Audit(ctx, c.newest.LogStart(), c.newest.Number(), func(commit *deltalog.Commit, after *deltalog.State) error {
		c.checkCommit(ctx, commit, after)
		return ctx.Err()
	})
	// The checks across files read through the table's cache. Two full caches would hold twice the files open.
	err = errors.Join(err, c.cache.Close())
	// With a bad file the checks across files would only repeat its error.
	if err == nil && len(c.problems) == 0 {
		err = errors.Join(c.checkKeysAreUnique(ctx), c.checkBinlogLeadsToNewest(ctx))
	}
	return errors.Join(errors.Join(derived...), errors.Join(c.problems...), err)
}

func (c *verifier) report(err error) {
	if err != nil {
		c.problems = append(c.problems, err)
	}
}

// checkCommit checks a commit's counts and, if its version is kept, its files.
func (c *verifier) checkCommit(ctx context.Context, commit *deltalog.Commit, after *deltalog.State) {
	c.result.Commits++
	want := c.rows + commit.Counts.Inserted - commit.Counts.Deleted
	c.rows = after.LiveRows()
	inBase := commit.Version > 0 && commit.Version == c.newest.LogStart() // no version before it is left
	if c.rows != want && !inBase {
		c.report(deltalog.Corruption(deltalog.CommitName(commit.Version), "its files hold %d rows, but its counts make it %d", c.rows, want))
	}
	files := commit.Added
	oldest := c.newest.OldestVersion()
	switch {
	case commit.Version < oldest:
		return
	case commit.Version == oldest:
		// All its segments are kept, but not the changes that led to it.
		files = slices.Collect(after.Files.All())
	}
	for _, f := range files {
		if !c.newest.LostVector(f) {
			c.report(c.checkVector(ctx, f))
		}
		if c.newest.Lost(f.Path) {
			continue
		}
		if _, done := c.checked[f.Path]; !done {
			c.checked[f.Path] = c.checkSegment(ctx, f)
			c.result.Segments++
			c.report(c.checked[f.Path])
		} else if c.checked[f.Path] == nil {
			c.report(c.checkAddedAgain(ctx, c.added[f.Path], f))
		}
		c.added[f.Path] = f
	}
	// The changes come after the segments, in which their images may lie.
	if commit.Version > oldest {
		c.report(c.checkChanges(ctx, commit))
	}
	c.stretches.extend(c.newest.State, commit, files, after, c.changed)
}

// openChecked opens a file past the table's cache, and reads all its checksums.
func (c *verifier) openChecked(ctx context.Context, name string) (*segment.Reader, error) {
	f, err := c.store.Open(ctx, name)
	if err != nil {
		return nil, err
	}
	c.result.Bytes += f.Size()
	r, err := segment.Open(ctx, name, f)
	if err != nil {
		return nil, err
	}
	if err := r.Verify(ctx); err != nil {
		return nil, errors.Join(err, r.Close())
	}
	return r, nil
}

func (c *verifier) checkSegment(ctx context.Context, f *deltalog.File) error {
	r, err := c.openChecked(ctx, f.Path)
	if err != nil {
		return err
	}
	defer r.Close()
	if err := versions.MatchLog(f, r.Info()); err != nil {
		return err
	}
	if err := versions.MatchStatistics(f, r); err != nil {
		return err
	}
	// Other engines match the columns of a live segment by name.
	if c.newest.Segment(f.Path) != nil {
		if clash := schemachange.Between(r.Schema(), c.newest.Def.Schema).Clash(); clash != nil {
			return deltalog.Corruption(f.Path, "it is still live, though %w", clash)
		}
	}
	return c.checkSegmentLiesInItsTablet(ctx, f, r)
}

// checkAddedAgain checks what is new in f, a segment that was found sound as earlier describes
// it. An upgrade gives it statistics, and nothing may give it another tablet.
func (c *verifier) checkAddedAgain(ctx context.Context, earlier, f *deltalog.File) error {
	if f.Tablet != earlier.Tablet {
		return deltalog.Corruption(f.Path, "the log puts it in tablet %v, after it was in %v", f.Tablet, earlier.Tablet)
	}
	if f.Statistics == earlier.Statistics {
		return nil
	}
	r, err := c.cache.Open(ctx, f.Path)
	if err != nil {
		return err
	}
	defer r.Close()
	return versions.MatchStatistics(f, r)
}

func (c *verifier) checkVector(ctx context.Context, f *deltalog.File) error {
	// A new Segment has no bitmap cached, so the vector is read from the store.
	hidden, err := (&versions.Segment{File: f}).HiddenRows(ctx, c.log)
	if err != nil {
		return err
	}
	for row := range hidden.All() {
		if int64(row) >= f.Rows {
			return deltalog.Corruption(f.Path, "its deletion vector hides row %d of %d", row, f.Rows)
		}
	}
	return nil
}
