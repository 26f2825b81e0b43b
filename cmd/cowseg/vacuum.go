package main

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/cowseg/cowseg/cmd/cowseg/internal/output"
	"github.com/cowseg/cowseg/table"
)

func (a *app) vacuumCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "vacuum TABLE",
		Short:   "Remove the files of old versions and of loads that never committed",
		Long:    "Remove the files that only versions older than --retain need, and those of loads\nthat never committed. The rows and changes of those versions can no longer be read.",
		Example: "  cowseg vacuum orders --retain 168h\n  cowseg vacuum orders --retain 7d --log-retain 30d",
	}
	retain := 168 * time.Hour
	var opts table.VacuumOptions
	cmd.Flags().Var(duration(&retain), "retain", "keep the versions of this long ago and since (default 168h)")
	cmd.Flags().Var(duration(&opts.OrphanAge), "orphan-age", "give up on loads that began longer ago than this (default 24h)")
	var logRetain time.Duration
	cmd.Flags().Var(duration(&logRetain), "log-retain", "remove the commit files of before this long ago (default: they stay)")
	cmd.Flags().BoolVar(&opts.DryRun, "dry-run", false, "list the files, and change nothing")
	jsonFlag(cmd)
	return a.onTable(cmd, func(ctx context.Context, t *table.Table, _ string) error {
		if cmd.Flags().Changed("orphan-age") {
			opts.OrphanAge = max(opts.OrphanAge, time.Nanosecond) // zero would mean the default
		}
		if cmd.Flags().Changed("log-retain") {
			opts.LogRetain = &logRetain
		}
		r, err := t.Vacuum(ctx, retain, opts)
		if err != nil {
			return err
		}
		for _, note := range r.Notes {
			a.notef("note: %s", note)
		}
		var list strings.Builder
		verb := "removed"
		if opts.DryRun {
			verb = "would remove"
			for _, name := range r.Files {
				list.WriteString(output.Printable(name) + "\n")
			}
		}
		text := fmt.Sprintf("%sversion %d: %s %s, %s; the oldest version kept is %d",
			&list, r.Version, verb, counted(len(r.Files), "file"), bytesText(r.Bytes), r.OldestVersion)
		if r.OldestCommit > 0 {
			text += fmt.Sprintf(", and the oldest commit %d", r.OldestCommit)
		}
		return report(cmd, r, text)
	})
}
