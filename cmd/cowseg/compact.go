package main

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/cowseg/cowseg/table"
)

func (a *app) compactCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:         "compact TABLE",
		Annotations: whileDoing("merging"),
		Short:       "Merge segments",
		Long:        "Merge small segments and those with many hidden rows. Loads may go on meanwhile.\nThe old files stay until vacuum removes them.",
	}
	var opts table.CompactOptions
	cmd.Flags().BoolVar(&opts.Full, "full", false, "merge everything, and leave no delete bitmap")
	cmd.Flags().BoolVar(&opts.Purge, "purge", false, "rewrite only the segments that hold deleted or replaced rows, to erase those")
	var memory memoryFlags
	memory.addBudget(cmd, 1<<30, "memory for the merges; less makes smaller row groups")
	jsonFlag(cmd)
	return a.onTableWithin(cmd, &memory, func(ctx context.Context, t *table.Table, _ string) error {
		r, err := t.Compact(ctx, opts)
		if err != nil {
			return err
		}
		if r.Commits == 0 {
			return report(cmd, r, fmt.Sprintf("version %d: nothing to merge", r.Version))
		}
		return report(cmd, r, fmt.Sprintf("version %d: from %s to %d, %s written",
			r.Version, counted(r.SegmentsBefore, "segment"), r.SegmentsAfter, bytesText(r.BytesWritten)))
	})
}
