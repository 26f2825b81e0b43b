package main

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/cowseg/cowseg/block"
	"github.com/cowseg/cowseg/cmd/cowseg/internal/output"
	"github.com/cowseg/cowseg/segment"
)

// rowFlags choose and format the rows of scan and changes.
type rowFlags struct {
	columns []string
	where   []string
	limit   int64 // -1 for none
	output  output.Options
}

func (f *rowFlags) add(cmd *cobra.Command) {
	flags := cmd.Flags()
	f.limit = -1
	flags.Var(names(&f.columns), "columns", "columns to print, in this order (default: all)")
	f.addWhere(cmd)
	flags.Var(count(&f.limit), "limit", "most rows to print")
	flags.Var(choice(&f.output.Format, "format", map[string]output.Format{
		"table": output.Table, "csv": output.CSV, "jsonl": output.JSONLines, "arrow": output.Arrow,
	}), "format", "table, csv, jsonl or arrow (default: table on a terminal, else csv)")
	flags.BoolVar(&f.output.GuardFormulas, "guard-formulas", false, "in csv, put ' before text that a spreadsheet would run as a formula")
}

func (f *rowFlags) addWhere(cmd *cobra.Command) {
	cmd.Flags().StringArrayVar(&f.where, "where", nil, "`condition` such as 'qty >= 3', 'city in (Oslo, Rome)' or 'note is null'; may repeat, and all must hold")
}

func (f *rowFlags) filters(schema *block.Schema) ([]segment.Filter, error) {
	var filters []segment.Filter
	for _, text := range f.where {
		filter, err := segment.ParseFilter(schema, text)
		if errors.As(err, new(*block.UnknownColumnError)) {
			return nil, fmt.Errorf("--where: %w", err)
		} else if err != nil {
			return nil, usageErrorf("--where: %w", err)
		}
		filters = append(filters, filter)
	}
	return filters, nil
}

func (f *rowFlags) writer(cmd *cobra.Command, schema *block.Schema) (output.Writer, error) {
	o := f.output
	terminal := isTerminal(cmd.OutOrStdout())
	switch {
	case o.Format == "" && terminal && !o.GuardFormulas:
		o.Format = output.Table
	case o.Format == "":
		o.Format = output.CSV
	case o.Format == output.Arrow && terminal:
		return nil, usageErrorf("--format arrow is binary: send it to a file or a pipe")
	case o.GuardFormulas && o.Format != output.CSV:
		return nil, usageErrorf("--guard-formulas is for --format csv")
	}
	return output.NewWriter(cmd.OutOrStdout(), schema, o)
}
