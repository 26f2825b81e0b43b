package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/cowseg/cowseg/cmd/cowseg/internal/ingest"
	"github.com/cowseg/cowseg/table"
)

func (a *app) restoreCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:         "restore TABLE",
		Annotations: whileDoing("restoring"),
		Short:       "Bring back the rows of an earlier version",
		Long: `Make one commit after which the table has the rows of an earlier version.
The binlog gets only the differences, and the versions in between stay readable.
Columns, labels and offsets stay as they are now.`,
		Example: "  cowseg history orders\n  cowseg restore orders --version 41",
	}
	var version int64
	var opts table.RestoreOptions
	var memory memoryFlags
	flags := cmd.Flags()
	flags.Var(count(&version), "version", "the version whose rows come back")
	flags.StringVar(&opts.Label, "label", "", "`name` of this restore: a second one with it is not applied")
	memory.addBudget(cmd, 1<<30, "memory for the rows that are compared and written")
	jsonFlag(cmd)
	cmd.PreRunE = func(*cobra.Command, []string) error {
		switch {
		case !flags.Changed("version"):
			return errors.New("restore needs --version; 'cowseg history' lists the versions")
		case flags.Changed("label") && opts.Label == "":
			return errors.New("--label is empty, so a repeat of the restore would not be noticed")
		}
		return nil
	}
	return a.onTableWithin(cmd, &memory, func(ctx context.Context, t *table.Table, _ string) error {
		opts.Memory = max(int64(memory.memory)/4, 1) // which is within the margin that newPool leaves
		c, err := t.Restore(ctx, version, opts)
		if duplicate, ok := errors.AsType[*table.DuplicateError](err); ok {
			a.notef("note: %v", duplicate)
			result := ingest.Result{Version: duplicate.Version, Duplicate: true, Notices: []string{duplicate.Error()}}
			return report(cmd, result, fmt.Sprintf("version %d: a duplicate, so nothing was restored", result.Version))
		}
		switch {
		case errors.Is(err, table.ErrUnknownOutcome):
			return fmt.Errorf("%w\nSee 'cowseg history' before restoring again; with --label, a repeat is always safe", err)
		case err != nil && ctx.Err() != nil:
			return errors.New("interrupted: nothing was restored")
		case err != nil:
			return err
		}
		result := ingest.ResultOf(c)
		return report(cmd, result, describeLoad(result))
	})
}
