package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/cowseg/cowseg/cmd/cowseg/internal/ingest"
	"github.com/cowseg/cowseg/cmd/cowseg/internal/input"
	"github.com/cowseg/cowseg/storage"
	"github.com/cowseg/cowseg/table"
)

type loadFlags struct {
	definition      definitionFlags
	input           inputFlags
	memory          memoryFlags
	load            table.LoadOptions
	prepare         bool
	timeout         time.Duration
	noFolderColumns bool
	ratio           float64
	rejects         string
}

func (a *app) loadCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "load TABLE FILE...",
		Short: "Load files as one commit, and make the table if it is missing",
		Long: `Load CSV, TSV, JSON, Arrow or Parquet files, plain or compressed, as one commit.
A FILE may be a folder, an s3:// object or prefix, or - for standard input.
A row whose key the table has replaces the old row.

If the table is missing, it is made from the input's columns. If the load fails
or is interrupted, nothing changes.`,
		Example: `  cowseg load orders orders.csv --key id
  cowseg load orders prices.jsonl.gz --partial --label prices-2025-03
  cowseg load orders cancelled.csv --delete
  cowseg load customers export.parquet --replace
  cowseg changes orders --since 7 | cowseg load replica - --changes`,
	}
	var f loadFlags
	flags := cmd.Flags()
	f.definition.add(cmd, "types for some columns of a new table, such as 'zip string, price decimal(10,2)'")
	flags.StringVar(&f.load.Label, "label", "", "`name` of this load: a second load with it is not applied")
	flags.StringVar(&f.load.Source, "source", "", "`name` of where the rows come from; needs --offset")
	flags.Int64Var(&f.load.Offset, "offset", 0, "place in --source: a load at or below the stored one is not applied")
	flags.BoolVar(&f.prepare, "prepare", false, "make the load durable, but leave it to commit or abort; needs --label")
	flags.Var(duration(&f.timeout), "timeout", "give up unless the load has committed within this time, such as 12h (default: never; 1d once it is prepared)")
	flags.BoolVar(&f.load.UpdateOnly, "update-only", false, "fail if a key is new")
	flags.BoolVar(&f.load.Replace, "replace", false, "make the table exactly the input: delete all other rows, and with a key log only the differences")
	flags.BoolVar(&f.load.SkipUnchanged, "skip-unchanged", false, "neither write nor log a row that the table has already")
	flags.Var(count(&f.load.MaxTablets), "max-tablets", "fail if the rows fall into more tablets than this (default 20000)")
	flags.BoolVar(&f.noFolderColumns, "no-folder-columns", false, "take no column from a folder such as region=eu")
	f.input.add(cmd)
	flags.Float64Var(&f.ratio, "max-bad-ratio", 0, "share of rows, from 0 to 1, that may be rejected")
	flags.StringVar(&f.rejects, "rejects", "", "list every rejected row in this `file`, as JSON lines")
	f.memory.add(cmd)
	jsonFlag(cmd)
	cmd.SetUsageFunc(printLoadUsage)
	return a.onStore(cmd, func(ctx context.Context, store storage.Store, args []string) error {
		req, err := f.request(cmd, args[1:])
		if err != nil {
			return err
		}
		if f.timeout > 0 {
			var cancel context.CancelFunc
			ctx, cancel = context.WithTimeout(ctx, f.timeout)
			defer cancel()
		}
		req.Files, err = ingest.NewFiles(ctx, args[1:], !f.noFolderColumns)
		if err != nil {
			return f.explain(ctx, err)
		}
		defer req.Files.Close()
		if slices.ContainsFunc(req.Files.Names(), func(path string) bool { return sameFile(path, f.rejects) }) {
			return usageErrorf("--rejects would overwrite the input %s", f.rejects)
		}
		req.Input.Memory = f.memory.budget().Open(ctx, 1)
		pool := a.newPool(f.memory)
		defer pool.Close()
		req.Table = table.Options{Pool: pool, Logger: a.logger(), PointMemory: -1} // one load reads no row twice

		bar := a.showProgress("loading", req.Files.Progress)
		rejects := &rejectLog{path: f.rejects, print: func(text string) { bar.above(func() { a.notef("%s", text) }) }}
		req.Rejected = rejects.add
		result, err := ingest.Run(ctx, store, req)
		bar.stop()
		if closeErr := rejects.close(); closeErr != nil {
			a.notef("warning: %v", closeErr) // a list that cannot be written does not undo the load
		}
		for _, notice := range result.Notices {
			a.notef("note: %s", notice)
		}
		if err != nil {
			return f.explain(ctx, err)
		}
		return report(cmd, result, describeLoad(result))
	})
}

func (f *loadFlags) request(cmd *cobra.Command, paths []string) (req ingest.Request, err error) {
	stdin := slices.Index(paths, "-")
	switch changed := cmd.Flags().Changed; {
	case changed("offset") != (f.load.Source != ""):
		return req, usageErrorf("--source and --offset go together")
	case changed("label") && f.load.Label == "":
		return req, usageErrorf("--label is empty, so a repeat of the load would not be noticed")
	case f.prepare && f.load.Label == "":
		return req, usageErrorf("--prepare needs --label, by which commit and abort find the load")
	case f.prepare && (f.load.Source != "" || f.load.UpdateOnly):
		return req, usageErrorf("--prepare goes with neither --source nor --update-only, since a later load could fail it")
	case f.load.Replace && (f.input.Partial || f.input.PartialRows || f.input.Delete || f.load.UpdateOnly):
		return req, usageErrorf("--replace takes the whole table, so it goes with none of --partial, --partial-rows, --delete and --update-only")
	case f.load.Replace && f.ratio > 0:
		return req, usageErrorf("--replace does not go with --max-bad-ratio, since it would delete the stored row of each rejected one")
	case changed("timeout") && f.timeout == 0:
		return req, usageErrorf("--timeout needs a time of more than 0")
	case !(f.ratio >= 0 && f.ratio <= 1): // written so that NaN is refused too
		return req, usageErrorf("--max-bad-ratio is a share from 0 to 1, such as 0.01")
	case stdin >= 0 && slices.Contains(paths[stdin+1:], "-"):
		return req, usageErrorf("standard input can be read only once")
	}
	req = ingest.Request{
		Load: f.load, MaxBadRatio: f.ratio,
		Design: f.definition.design, Definition: f.definition.def, Check: f.definition.check,
	}
	if f.prepare {
		req.Prepare = new(table.PrepareOptions)
	}
	req.Input, err = f.input.options(cmd)
	if err != nil {
		return req, err
	}
	req.Input.Workers = f.memory.workers
	req.Load.MemtableSize = int64(f.memory.memtable)
	return req, nil
}

// explain says what a failure has left, and what to do about it.
func (f *loadFlags) explain(ctx context.Context, err error) error {
	var bad *input.Error
	switch {
	case errors.Is(err, table.ErrUnknownOutcome):
		return fmt.Errorf("%w\nSee 'cowseg history' before loading again; with --label, a repeat is always safe", err)
	case errors.Is(ctx.Err(), context.DeadlineExceeded):
		return fmt.Errorf("the load did not commit within its --timeout of %v: nothing was loaded", f.timeout)
	case ctx.Err() != nil:
		return errors.New("interrupted: nothing was loaded")
	case errors.As(err, &bad) && bad.Rejectable() && f.load.Replace:
		return fmt.Errorf("%w (nothing was loaded)", err)
	case errors.As(err, &bad) && bad.Rejectable():
		return fmt.Errorf("%w (nothing was loaded; --max-bad-ratio lets a load go on past bad rows)", err)
	}
	return err
}

func describeLoad(r ingest.Result) string {
	if r.Duplicate {
		return fmt.Sprintf("version %d: a duplicate, so nothing was loaded", r.Version)
	}
	text := fmt.Sprintf("version %d: %s, %d inserted, %d updated, %d deleted", r.Version, counted(r.Rows, "row"), r.Inserted, r.Updated, r.Deleted)
	if r.Prepared != nil {
		text = describePrepared(*r.Prepared)
	}
	if r.Unchanged > 0 {
		text += fmt.Sprintf(", %d unchanged", r.Unchanged)
	}
	if r.Stale > 0 {
		text += fmt.Sprintf(", %d stale", r.Stale)
	}
	if r.Rejected > 0 {
		text += fmt.Sprintf("; %d rejected", r.Rejected)
	}
	return text
}
