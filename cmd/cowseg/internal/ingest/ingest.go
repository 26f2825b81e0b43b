// Package ingest loads files into a table as one commit, and makes the table
// from their schema if it is missing.
package ingest

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/cowseg/cowseg/block"
	"github.com/cowseg/cowseg/cmd/cowseg/internal/input"
	"github.com/cowseg/cowseg/internal/schemachange"
	"github.com/cowseg/cowseg/storage"
	"github.com/cowseg/cowseg/table"
)

// Request describes a load.
type Request struct {
	Files *Files
	Input input.Options // Reject, Notice and Replace are set by Run
	Load  table.LoadOptions
	Table table.Options
	// Prepare, unless nil, has the load prepared and not committed. It then stays
	// prepared until the deadline of Run's context, if that has one.
	Prepare *table.PrepareOptions

	// Design and Definition, all but its Schema, are for a table that is missing.
	Design     input.Design
	Definition table.Definition
	// Check may refuse a table that exists.
	Check func(table.Definition) error

	// MaxBadRatio is the share of rows that may be rejected. Each is then passed
	// to Rejected, once.
	MaxBadRatio float64
	Rejected    func(*input.Error) error
}

// Result is what a load did.
type Result struct {
	Version   int64 `json:"version"`
	Rows      int64 `json:"rows"` // that were not rejected
	Inserted  int64 `json:"inserted"`
	Updated   int64 `json:"updated"`
	Deleted   int64 `json:"deleted"`
	Stale     int64 `json:"stale"`
	Rejected  int64 `json:"rejected"`
	Duplicate bool  `json:"duplicate"`
	Created   bool  `json:"created"`
	Unchanged int64 `json:"unchanged"`
	// Prepared is set for a load that was only prepared, whose keys are not yet counted.
	Prepared *table.Prepared `json:"prepared,omitempty"`
	// Notices tell what was guessed or passed over. They are set after an error too.
	Notices []string `json:"notices,omitempty"`

	unsequenced int64 // rows whose sequence value is NULL
}

// Run loads the files. After an error the table is as it was, and a missing one
// is still missing, unless the error is table.ErrUnknownOutcome. A duplicate is
// no error.
func Run(ctx context.Context, store storage.Store, req Request) (Result, error) {
	r := &run{Request: req}
	r.Input.Reject = r.reject
	r.Input.Notice = r.notice
	r.Input.Replace = r.Load.Replace
	r.Load.PartialRows = r.Input.PartialRows
	r.Load.IgnoreSequence = r.Input.Changes
	err := r.existing(ctx, store)
	if errors.Is(err, table.ErrNotFound) && r.mayCreate() {
		err = r.create(ctx, store)
	}
	if empty := r.Files.empty; r.Load.Replace && len(empty) > 0 {
		r.notice(fmt.Sprintf("passed over empty files, such as %s: %d. If they were meant to hold rows, the replace takes those for deleted", empty[0], len(empty)))
	}
	r.result.Notices = slices.Concat(r.Files.notices, condense(r.result.Notices))
	if duplicate := (*table.DuplicateError)(nil); errors.As(err, &duplicate) {
		return Result{Version: duplicate.Version, Duplicate: true, Notices: []string{duplicate.Error()}}, nil
	}
	return r.result, err
}

type run struct {
	Request
	result Result
	// reported counts the rows passed to Rejected. It is kept when the load starts
	// over, since the new attempt meets the same bad rows first.
	reported int64
	creating bool // the load is to make the table
}

// mayCreate reports whether the input can make a table that is missing.
func (r *run) mayCreate() bool {
	return !r.Input.Partial && !r.Input.Delete && (!r.Input.PartialRows || r.Design.Key != nil)
}

func (r *run) notice(text string) {
	if !slices.Contains(r.result.Notices, text) {
		r.result.Notices = append(r.result.Notices, text)
	}
}

func (r *run) reject(e *input.Error) error {
	if r.MaxBadRatio == 0 {
		return e
	}
	r.result.Rejected++
	if r.result.Rejected <= r.reported {
		return nil
	}
	r.reported++
	return r.Rejected(e)
}

// existing loads into a table that exists, or fails with table.ErrNotFound.
func (r *run) existing(ctx context.Context, store storage.Store) error {
	t, err := table.Open(ctx, store, r.Table)
	if err != nil {
		return err
	}
	defer t.Close()
	if err := r.Check(t.Definition()); err != nil {
		return err
	}
	r.result = Result{}
	r.creating = false
	sources := r.Files.sources(ctx, false)
	schema := t.Schema()
	return r.load(ctx, t, schema, func(i int) (*input.File, error) { return sources[i].OpenFor(schema, r.Input) })
}

// create infers a schema from the files, and makes the table with its first load.
func (r *run) create(ctx context.Context, store storage.Store) error {
	inference, err := input.Infer(ctx, r.Files.sources(ctx, true), r.Design, r.Input)
	if err == nil {
		err = r.first(ctx, store, inference)
	}
	if errors.Is(err, input.ErrWiden) {
		// A later row does not fit the inferred types, so widen them and start over.
		r.result = Result{}
		if err = inference.Widen(ctx); err == nil {
			err = r.first(ctx, store, inference)
		}
	}
	if errors.Is(err, table.ErrExists) { // another process was quicker
		return r.existing(ctx, store)
	}
	return err
}

// first makes the first load of a new table. It fails with table.ErrExists if
// another process has made a different table meanwhile.
func (r *run) first(ctx context.Context, store storage.Store, inference *input.Inference) error {
	r.Definition.Schema = inference.Schema()
	t, err := table.OpenOrCreate(ctx, store, r.Definition, r.Table)
	if err != nil {
		return err
	}
	defer t.Close()
	if !t.Schema().Equal(inference.Schema()) || r.Check(t.Definition()) != nil {
		return table.ErrExists
	}
	r.creating = true
	err = r.load(ctx, t, t.Schema(), inference.Open)
	r.result.Created = err == nil && r.result.Version == 1
	return err
}

// load copies every file into one load, and commits it. open matches each with the columns of decodedFor.
func (r *run) load(ctx context.Context, t *table.Table, decodedFor *block.Schema, open func(i int) (*input.File, error)) error {
	var load *table.Load
	var columns []string
	blank := false
	for i, source := range r.Files.list {
		f, err := open(i)
		if err != nil {
			return err
		}
		blank = blank || f.Blank()
		if i == 0 { // the first file decides the load's columns
			columns = f.Columns()
			load, err = r.begin(ctx, t, decodedFor, columns)
			if err != nil {
				return errors.Join(err, f.Close())
			}
			defer load.Close()
		}
		if slices.Equal(f.Columns(), columns) {
			err = r.copy(ctx, load, f, schemachange.Between(decodedFor, load.Schema()))
		} else {
			err = fmt.Errorf("%s has other columns than %s, and a load has one set of columns: load them one after the other", source.name, r.Files.list[0].name)
		}
		if err := errors.Join(err, f.Close()); err != nil {
			return err
		}
	}
	bad := r.result.Rejected
	all := bad + r.result.Rows
	if bad > 0 && float64(bad)/float64(all) > r.MaxBadRatio {
		return fmt.Errorf("%d of %d rows were rejected, which is more than --max-bad-ratio %v allows", bad, all, r.MaxBadRatio)
	}
	if r.Load.Replace && all == 0 && (blank || r.Input.Changes) && !r.creating {
		// An export that fails leaves a blank file, and a 'changes' that fails may have printed its header.
		return errors.New("there are no records, so --replace would empty the table: if that is meant, use 'cowseg delete --all'")
	}
	err := r.commit(ctx, t, load)
	if err == nil && r.result.unsequenced > 0 && !r.Load.IgnoreSequence && (r.result.Stale > 0 || r.Prepare != nil) {
		r.notice(input.UnsequencedNote(r.result.unsequenced) + ", or leave the column out of a load with --delete or --partial, which then always applies")
	}
	return err
}

// begin begins a load of some columns of decodedFor, or of all if they are nil. The first file may have
// kept it waiting, and the table may have been altered meanwhile.
func (r *run) begin(ctx context.Context, t *table.Table, decodedFor *block.Schema, columns []string) (*table.Load, error) {
	if columns != nil {
		now, err := t.Snapshot(ctx)
		if err != nil {
			return nil, err
		}
		columns = schemachange.Between(decodedFor, now.Schema()).FollowNames(columns)
		now.Close()
	}
	r.Load.Columns = columns
	load, err := t.Begin(ctx, r.Load)
	if err != nil {
		return nil, err
	}
	if err := schemachange.Between(decodedFor, load.Schema()).Conflict(); err != nil {
		return nil, errors.Join(err, load.Close())
	}
	return load, nil
}

// commit commits or prepares a load that has all its rows.
func (r *run) commit(ctx context.Context, t *table.Table, load *table.Load) error {
	if r.Prepare != nil {
		if deadline, ok := ctx.Deadline(); ok {
			r.Prepare.Timeout = max(time.Millisecond, time.Until(deadline))
		}
		p, err := settle(ctx, func(ctx context.Context) (table.Prepared, error) { return load.Prepare(ctx, *r.Prepare) })
		r.result.Version = t.Version()
		r.result.Prepared = &p
		if r.Load.Replace && r.result.Rows == 0 {
			r.notice("the input has no rows, so to commit this load will empty the table")
		}
		return err
	}
	if r.result.Rows == 0 && !r.creating && !r.Load.Replace && r.Load.Label == "" && r.Load.Source == "" {
		r.result.Version = t.Version()
		r.notice("there are no rows to load, so no version was made")
		return nil
	}
	c, err := settle(ctx, load.Commit)
	r.result.count(c)
	if err != nil {
		return err
	}
	if r.Load.Replace && c.Rows == 0 && c.Deleted > 0 {
		r.notice(fmt.Sprintf("the input had no rows, so the table is now empty; 'cowseg restore --version %d' undoes that", c.Version-1))
	}
	r.adviseCompaction(ctx, t)
	return nil
}

// ResultOf returns what a commit did.
func ResultOf(c table.Commit) Result {
	result := Result{Rows: c.Rows}
	result.count(c)
	return result
}

func (r *Result) count(c table.Commit) {
	r.Version = c.Version
	r.Inserted = c.Inserted
	r.Updated = c.Updated
	r.Deleted = c.Deleted
	r.Unchanged = c.Unchanged
	r.Stale = c.Stale
}

// CommitPrepared commits a prepared load. One that has committed before is a duplicate,
// and no error.
func CommitPrepared(ctx context.Context, t *table.Table, id int64) (Result, error) {
	c, err := settle(ctx, func(ctx context.Context) (table.Commit, error) { return t.CommitPrepared(ctx, id) })
	if settled, ok := errors.AsType[*table.SettledError](err); ok && settled.State == table.Committed {
		return Result{Version: settled.Version, Duplicate: true}, nil
	}
	return ResultOf(c), err
}

// copy writes the rows of f to the load. change leads from the file's columns to the load's.
func (r *run) copy(ctx context.Context, load *table.Load, f *input.File, change schemachange.Change) error {
	wholeRows := r.Load.Columns == nil && !r.Load.PartialRows
	write := func(batch input.Batch) error {
		switch {
		case r.Input.Delete:
			return load.Delete(ctx, batch.Rows)
		case r.Input.PartialRows:
			return load.ApplyPartial(ctx, batch.Rows, batch.Deletes, batch.Absent)
		case batch.Deletes != nil:
			return load.Apply(ctx, batch.Rows, batch.Deletes)
		}
		return load.Write(ctx, batch.Rows)
	}
	for batch, err := range f.Batches(ctx) {
		if err == nil {
			err = batch.Under(change, wholeRows, write)
		}
		if err != nil {
			return err
		}
		r.result.Rows += int64(batch.Rows.Len())
		r.result.unsequenced += batch.Unsequenced(load.Schema())
	}
	return nil
}

// settleWait is how long the second call of Commit may wait for its turn. The put
// itself has the log's time limit, whatever its context.
const settleWait = 30 * time.Second

// settle finds out what became of a commit whose reply was lost, also after an
// interrupt: the user must learn whether the load is in the table.
func settle[T any](ctx context.Context, commit func(context.Context) (T, error)) (T, error) {
	c, err := commit(ctx)
	if !errors.Is(err, table.ErrUnknownOutcome) {
		return c, err
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), settleWait)
	defer cancel()
	return commit(ctx)
}
