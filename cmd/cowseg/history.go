package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/cowseg/cowseg/cmd/cowseg/internal/output"
	"github.com/cowseg/cowseg/table"
)

func (a *app) historyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "history TABLE",
		Short:   "List the versions, or print a source's offset",
		Example: "  cowseg history orders --limit 10\n  cowseg history orders --source kafka-0",
	}
	var source string
	limit := int64(-1)
	cmd.Flags().StringVar(&source, "source", "", "print only the stored offset of this `source`")
	cmd.Flags().Var(count(&limit), "limit", "list only the newest versions")
	prepared := cmd.Flags().Bool("prepared", false, "list the prepared loads that wait for commit or abort")
	cmd.MarkFlagsMutuallyExclusive("prepared", "source")
	cmd.MarkFlagsMutuallyExclusive("prepared", "limit")
	jsonFlag(cmd)
	return a.onTable(cmd, func(ctx context.Context, t *table.Table, _ string) error {
		if cmd.Flags().Changed("source") {
			return printOffset(cmd, t, source)
		}
		if *prepared {
			return printPrepared(cmd, t)
		}
		s, err := t.Snapshot(ctx)
		if err != nil {
			return err
		}
		defer s.Close()
		since := int64(-1) // from the oldest commit kept
		until := s.Version()
		if limit >= 0 && until-limit >= s.Describe().OldestCommit {
			since = until - limit
		}
		if wantsJSON(cmd) {
			return printHistoryJSON(cmd, t.History(ctx, since, until))
		}
		return printHistoryGrid(a.stdout, t.History(ctx, since, until))
	})
}

func printHistoryJSON(cmd *cobra.Command, commits iter.Seq2[table.Commit, error]) error {
	for c, err := range commits {
		if err != nil {
			return err
		}
		if err := report(cmd, c, ""); err != nil {
			return err
		}
	}
	return nil
}

// printHistoryGrid prints the commits before a fault too.
func printHistoryGrid(out io.Writer, commits iter.Seq2[table.Commit, error]) error {
	grid := output.NewGrid(out,
		[]string{"version", "time", "operation", "label", "inserted", "updated", "deleted"},
		[]bool{true, false, false, false, true, true, true})
	grid.KeepWhole(1)
	for c, err := range commits {
		if err == nil {
			err = grid.Add(decimal(c.Version), c.Time.UTC().Format(time.RFC3339), string(c.Operation), c.Label,
				decimal(c.Inserted), decimal(c.Updated), decimal(c.Deleted))
		}
		if err != nil {
			return errors.Join(err, grid.Flush())
		}
	}
	return grid.Flush()
}

func decimal(n int64) string { return strconv.FormatInt(n, 10) }

func printOffset(cmd *cobra.Command, t *table.Table, source string) error {
	s, err := t.Snapshot(cmd.Context())
	if err != nil {
		return err
	}
	defer s.Close()
	result := struct {
		Source string `json:"source"`
		Offset *int64 `json:"offset"` // null if there is none
	}{Source: source}
	offset, ok := s.Offset(source)
	if ok {
		result.Offset = &offset
	} else if !wantsJSON(cmd) {
		return fmt.Errorf("no load has come from the source %q", source)
	}
	return report(cmd, result, decimal(offset))
}
