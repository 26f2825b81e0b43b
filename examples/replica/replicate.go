package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/cowseg/cowseg/binlog"
	"github.com/cowseg/cowseg/block"
	"github.com/cowseg/cowseg/segment"
	"github.com/cowseg/cowseg/storage"
	"github.com/cowseg/cowseg/table"
)

// A follower applies a source's changes to a replica.
//
// It keeps no position file. Each load carries the source's version as its
// offset, so the rows and the place to resume from commit together.
type follower struct {
	source, replica *table.Table
	report          io.Writer
}

// replicate brings the replica in the store named to up to date with the source in the store
// named from. It creates the replica if there is none.
func replicate(ctx context.Context, from, to storage.Store, follow bool, report io.Writer) error {
	source, err := table.Open(ctx, from, table.Options{})
	if err != nil {
		return fmt.Errorf("the source: %w", err)
	}
	defer source.Close()

	// The source has already dropped stale rows, so the replica has no sequence column.
	def := source.Definition()
	def.Schema, err = def.Schema.WithSequence("")
	if err != nil {
		return err
	}
	replica, err := table.OpenOrCreate(ctx, to, def, table.Options{Compactor: table.NewCompactor(1)})
	if err != nil {
		return fmt.Errorf("the replica: %w", err)
	}
	defer replica.Close()

	// An after image replaces the row, so the before image is of no use here.
	wanted, err := segment.ParseFilter(source.ChangeSchema(), block.ChangeType+" != "+binlog.UpdateBefore.String())
	if err != nil {
		return err
	}
	scanner := table.NewScanner(table.ScannerOptions{Follow: follow, Filters: []segment.Filter{wanted}})
	defer scanner.Close()

	f := follower{source: source, replica: replica, report: report}
	start, err := f.position(ctx)
	if err != nil {
		return err
	}
	if err := scanner.Add(ctx, "source", source, start); err != nil {
		return err
	}
	return f.run(ctx, scanner)
}

// position returns where the replica has got to. Its offset is kept under the
// source's id, so a source that was made anew is not mistaken for the old one.
func (f follower) position(ctx context.Context) (table.Position, error) {
	s, err := f.replica.Snapshot(ctx)
	if err != nil {
		return table.Position{}, err
	}
	defer s.Close()
	if version, ok := s.Offset(f.source.ID()); ok {
		return table.Since(version), nil
	}
	if s.Version() > 0 {
		return table.Position{}, errors.New("the replica holds a table that did not come from this source")
	}
	return table.FromSnapshot(table.Latest), nil
}

// run copies each of the source's commits, or its snapshot, in one load.
func (f follower) run(ctx context.Context, scanner *table.Scanner) error {
	var load *table.Load // nil between commits
	defer func() {
		if load != nil {
			load.Close()
		}
	}()
	for b, err := range block.Borrow(scanner.All(ctx)) {
		// After a passing fault the scanner backs off by itself, and goes on from the same place.
		if fault, ok := errors.AsType[*table.ChangeError](err); ok && fault.Retriable() {
			if _, err := fmt.Fprintln(f.report, "trying again:", fault); err != nil {
				return err
			}
			continue
		}
		if err == nil && load == nil {
			load, err = f.begin(ctx, b.Commit.Version)
		}
		if err != nil {
			return err
		}
		if err := apply(ctx, load, b); err != nil {
			return err
		}
		if b.EndsCommit {
			if err := f.commit(ctx, load); err != nil {
				return err
			}
			load = nil
		}
	}
	return nil
}

// begin starts the load of one of the source's versions.
func (f follower) begin(ctx context.Context, version int64) (*table.Load, error) {
	// Columns are added at the end, so those that the replica lacks are the last. The ids tell a
	// column from a later one of the same name.
	fields := f.source.Schema().Fields()
	known := f.replica.Schema().Len()
	same := func(a, b block.Field) bool { return a.ID == b.ID && a.Name == b.Name && a.Type.Equal(b.Type) }
	if len(fields) < known || !slices.EqualFunc(fields[:known], f.replica.Schema().Fields(), same) {
		return nil, errors.New("a column of the source was dropped, renamed or widened: make the replica anew")
	}
	if len(fields) > known {
		if _, err := f.replica.AddColumns(ctx, fields[known:]...); err != nil {
			return nil, err
		}
	}
	return f.replica.Begin(ctx, table.LoadOptions{Source: f.source.ID(), Offset: version})
}

// commit commits a load, closes it and reports it.
func (f follower) commit(ctx context.Context, load *table.Load) error {
	defer load.Close()
	c, err := load.Commit(ctx)
	if err != nil {
		return err
	}
	_, err = fmt.Fprintf(f.report, "version %d: %d inserted, %d updated, %d deleted\n", c.Offset, c.Inserted, c.Updated, c.Deleted)
	return err
}

func apply(ctx context.Context, load *table.Load, b table.ChangeBatch) error {
	if len(load.Schema().Key()) == 0 && slices.Contains(b.Ops, binlog.Delete) {
		return errors.New("the source has deleted rows, and has no key to find them by: make the replica anew")
	}
	// This leaves out _change_type and _commit_version. Columns are nullable here
	// because in an after-only binlog a delete has nothing but its key.
	rows, err := b.Block.View().Conform(binlog.FileSchema(load.Schema(), binlog.After))
	if err != nil {
		return err
	}
	defer rows.Release()
	deletes := make([]bool, len(b.Ops))
	for i, op := range b.Ops {
		deletes[i] = op == binlog.Delete
	}
	return load.Apply(ctx, rows.View(), deletes)
}
