package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/cowseg/cowseg/block"
	"github.com/cowseg/cowseg/cmd/cowseg/internal/ingest"
	"github.com/cowseg/cowseg/table"
)

type scanFlags struct {
	rows    rowFlags
	version int64
	asOf    time.Time
	ordered bool
	count   bool
	keys    string
}

func (a *app) scanCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "scan TABLE",
		Short: "Print the rows",
		Example: `  cowseg scan orders --columns id,qty --where 'qty >= 3' --format jsonl
  cowseg scan orders --as-of '2025-03-29 12:00' --count`,
	}
	f := scanFlags{version: table.Latest}
	f.rows.add(cmd)
	flags := cmd.Flags()
	flags.Var(count(&f.version), "version", "read the table as it was at this version")
	flags.Var(moment(&f.asOf), "as-of", "read the table as it was at this time, in UTC unless it has an offset")
	flags.BoolVar(&f.ordered, "ordered", false, "print the rows in key order, across the whole table")
	flags.BoolVar(&f.count, "count", false, "print only the number of rows")
	flags.StringVar(&f.keys, "keys", "", "read only the rows of the keys in this `file`, which has the key's columns")
	cmd.MarkFlagsMutuallyExclusive("version", "as-of")
	return a.onTable(cmd, func(ctx context.Context, t *table.Table, _ string) error {
		s, err := a.snapshotToScan(cmd, t, &f)
		if err != nil {
			return err
		}
		defer s.Close()
		opts, err := f.options(cmd, s.Schema())
		if err != nil {
			return err
		}
		if f.count {
			return f.printCount(cmd, s, opts)
		}
		return f.printRows(cmd, s, opts)
	})
}

func (a *app) snapshotToScan(cmd *cobra.Command, t *table.Table, f *scanFlags) (*table.Snapshot, error) {
	if !cmd.Flags().Changed("as-of") {
		return t.SnapshotAt(cmd.Context(), f.version)
	}
	s, err := t.SnapshotAsOf(cmd.Context(), f.asOf)
	if err != nil {
		return nil, err
	}
	// The time may have been meant in another zone, or copied without its milliseconds.
	a.notef("note: reading version %d, of %s", s.Version(), s.Time().Format(time.RFC3339Nano))
	return s, nil
}

func (f *scanFlags) options(cmd *cobra.Command, schema *block.Schema) (opts table.ScanOptions, err error) {
	opts = table.ScanOptions{Columns: f.rows.columns, Ordered: f.ordered, Limit: max(0, f.rows.limit)}
	opts.Filters, err = f.rows.filters(schema)
	if err != nil || !cmd.Flags().Changed("keys") {
		return opts, err
	}
	if f.keys == "" {
		return opts, usageErrorf("--keys needs a file, or - for standard input")
	}
	if len(schema.Key()) == 0 {
		return opts, errors.New("--keys: the table has no key; use --where")
	}
	files, err := ingest.NewFiles(cmd.Context(), []string{f.keys}, false)
	if err != nil {
		return opts, err
	}
	defer files.Close()
	opts.Keys, err = ingest.ReadKeys(cmd.Context(), files, schema)
	return opts, err
}

func (f *scanFlags) printCount(cmd *cobra.Command, s *table.Snapshot, opts table.ScanOptions) error {
	rows, err := s.Count(cmd.Context(), opts)
	if err != nil {
		return err
	}
	if f.rows.limit == 0 {
		rows = 0 // to the table, that is no limit
	}
	_, err = fmt.Fprintln(cmd.OutOrStdout(), rows)
	return err
}

func (f *scanFlags) printRows(cmd *cobra.Command, s *table.Snapshot, opts table.ScanOptions) (err error) {
	schema := s.Schema()
	if opts.Columns != nil {
		schema, err = schema.Project(opts.Columns...)
		if err != nil {
			return fmt.Errorf("--columns: %w", err)
		}
	}
	w, err := f.rows.writer(cmd, schema)
	if err != nil {
		return err
	}
	if f.rows.limit == 0 {
		return w.Close()
	}
	for b, err := range block.Borrow(s.Scan(cmd.Context(), opts)) {
		if err != nil {
			return errors.Join(err, w.Flush())
		}
		if err := w.Write(b.View()); err != nil {
			return err
		}
	}
	return w.Close()
}
