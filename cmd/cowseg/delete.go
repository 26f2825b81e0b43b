package main

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/cowseg/cowseg/block"
	"github.com/cowseg/cowseg/cmd/cowseg/internal/ingest"
	"github.com/cowseg/cowseg/column"
	"github.com/cowseg/cowseg/segment"
	"github.com/cowseg/cowseg/table"
)

func (a *app) deleteCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:         "delete TABLE",
		Annotations: whileDoing("deleting"),
		Short:       "Delete the rows that match, or all of them",
		Long: `Delete the rows that match, as one commit. Loads may go on meanwhile.
A segment that matches whole is dropped unread. The old files stay until vacuum
removes them. To delete by a list of keys, use load --delete.`,
		Example: `  cowseg delete orders --where 'qty = 0' --where 'city in (Oslo, Rome)'
  cowseg delete events --where 'ts < 2025-02-01'
  cowseg delete staging --all`,
	}
	var rows rowFlags
	var opts table.DeleteOptions
	var memory memoryFlags
	flags := cmd.Flags()
	rows.addWhere(cmd)
	flags.BoolVar(&opts.All, "all", false, "delete every row")
	flags.StringVar(&opts.Label, "label", "", "`name` of this delete: a second one with it is not applied")
	flags.StringVar(&opts.Source, "source", "", "`name` of where the delete comes from; needs --offset")
	flags.Int64Var(&opts.Offset, "offset", 0, "place in --source: a delete at or below the stored one is not applied")
	memory.addBudget(cmd, 1<<30, "memory for the rows that are copied to the binlog")
	jsonFlag(cmd)
	cmd.PreRunE = func(*cobra.Command, []string) error {
		switch {
		case opts.All == (len(rows.where) > 0):
			return errors.New("delete needs either --where or --all")
		case flags.Changed("offset") != (opts.Source != ""):
			return errors.New("--source and --offset go together")
		case flags.Changed("label") && opts.Label == "":
			return errors.New("--label is empty, so a repeat of the delete would not be noticed")
		}
		return nil
	}
	return a.onTableWithin(cmd, &memory, func(ctx context.Context, t *table.Table, _ string) error {
		s, err := t.Snapshot(ctx)
		if err != nil {
			return err
		}
		schema := s.Schema()
		s.Close()
		opts.Filters, err = rows.filters(schema)
		if err != nil {
			return err
		}
		for i, filter := range opts.Filters {
			if err := requireOffset(schema.Field(schema.Index(filter.Column)), rows.where[i]); err != nil {
				return err
			}
		}
		return a.deleteRows(ctx, cmd, t, opts)
	})
}

// requireOffset refuses a condition on a column of another zone than UTC, if it has times without an
// offset. A filter reads those in UTC and a load in the column's zone, so either could be meant.
func requireOffset(f block.Field, condition string) error {
	if f.Type.Kind() != column.Timestamp || slices.Contains([]string{"", "UTC", "Etc/UTC", "+00:00"}, f.Type.Zone()) {
		return nil
	}
	// A column with no zone takes only times without an offset.
	local, err := block.NewSchema(block.Field{Name: f.Name, Type: column.TimestampOf(f.Type.Unit(), "")})
	if err != nil {
		return err
	}
	if filter, err := segment.ParseFilter(local, condition); err == nil && len(filter.Values) > 0 {
		return usageErrorf("--where: column %q is in %s, so give the time an offset, as in 2025-02-01T00:00:00+01:00 or 2025-02-01T00:00:00Z", f.Name, f.Type.Zone())
	}
	return nil
}

func (a *app) deleteRows(ctx context.Context, cmd *cobra.Command, t *table.Table, opts table.DeleteOptions) error {
	c, err := t.Delete(ctx, opts)
	if duplicate, ok := errors.AsType[*table.DuplicateError](err); ok {
		a.notef("note: %v", duplicate)
		result := ingest.Result{Version: duplicate.Version, Duplicate: true, Notices: []string{duplicate.Error()}}
		return report(cmd, result, fmt.Sprintf("version %d: a duplicate, so nothing was deleted", result.Version))
	}
	switch {
	case errors.Is(err, table.ErrUnknownOutcome):
		return fmt.Errorf("%w\nSee 'cowseg history' before deleting again; with --label, a repeat is always safe", err)
	case err != nil && ctx.Err() != nil:
		return errors.New("interrupted: nothing was deleted")
	case err != nil:
		return err
	}
	result := ingest.Result{Version: c.Version, Deleted: c.Deleted}
	return report(cmd, result, fmt.Sprintf("version %d: %s deleted", c.Version, counted(c.Deleted, "row")))
}
