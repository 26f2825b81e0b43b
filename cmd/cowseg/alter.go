package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/cowseg/cowseg/binlog"
	"github.com/cowseg/cowseg/block"
	"github.com/cowseg/cowseg/column"
	"github.com/cowseg/cowseg/table"
)

type alterFlags struct {
	opts    table.AlterOptions // but for what follows
	widened []block.Field
	horizon string
	binlog  binlog.Mode
}

func (a *app) alterCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "alter TABLE",
		Short: "Change columns and indexes, the tombstone horizon, or the binlog",
		Long: `Change a table's definition in one commit, beside running loads. The flags may
be combined and repeated, and apply in this order: --drop, --rename, --widen,
--add, then --index and --bloom. A drop touches no file. A rename, a widening
and a new index rewrite the segments that have the column.`,
		Example: `  cowseg alter orders --add 'note string'
  cowseg alter orders --drop fax --rename qty=quantity --widen 'id int64'
  cowseg alter orders --index city --bloom email`,
	}
	var f alterFlags
	flags := cmd.Flags()
	flags.Var(names(&f.opts.Drop), "drop", "columns to remove; their values stay in the files until compact --full")
	flags.Var(renames(&f.opts.Rename), "rename", "give a column another name")
	flags.Var(fields(&f.widened), "widen", "columns with a wider type, such as 'qty int64'")
	flags.Var(fields(&f.opts.Add), "add", "columns to add, such as 'note string'; older rows hold NULL")
	flags.Var(names(&f.opts.Indexes), "index", "columns that get an inverted index, in the existing segments too")
	flags.Var(names(&f.opts.Blooms), "bloom", "columns that get a Bloom filter, in the existing segments too")
	flags.StringVar(&f.horizon, "horizon", "", "sequence `value` below which deletes no longer hold back late rows")
	flags.Var(choice(&f.binlog, "mode", binlogModes), "binlog", "full or linked, for a table that has the other")
	jsonFlag(cmd)
	return a.onTable(cmd, func(ctx context.Context, t *table.Table, _ string) error {
		opts, err := f.options(cmd, t.Schema())
		if err != nil {
			return err
		}
		c, err := t.Alter(ctx, opts)
		if err != nil {
			return err
		}
		return report(cmd, c, fmt.Sprintf("version %d: %s", c.Version, describeAlter(opts, t.Schema())))
	})
}

// renames returns a flag for old=new, which may repeat.
func renames(value *map[string]string) *parsed[map[string]string] {
	return flagOf(value, "old=new", func(text string) (map[string]string, error) {
		pair, ok := splitNames(text, '=')
		if !ok || len(pair) != 2 {
			return nil, errors.New("want old=new, with a name that holds = in double quotes")
		}
		all := *value
		if all == nil {
			all = map[string]string{}
		}
		if _, twice := all[pair[0]]; twice {
			return nil, fmt.Errorf("column %q is renamed twice", pair[0])
		}
		all[pair[0]] = pair[1]
		return all, nil
	})
}

// options returns what the flags ask of a table with this schema.
func (f *alterFlags) options(cmd *cobra.Command, schema *block.Schema) (table.AlterOptions, error) {
	opts := f.opts
	changes := []string{"drop", "rename", "widen", "add", "index", "bloom", "horizon", "binlog"}
	if !slices.ContainsFunc(changes, cmd.Flags().Changed) {
		return opts, usageErrorf("alter needs one or more of --%s", strings.Join(changes, ", --"))
	}
	opts.Widen = map[string]column.Type{}
	for _, w := range f.widened {
		if !w.Nullable || !w.Default.IsNull() {
			return opts, usageErrorf("--widen takes only a name and a type: column %q keeps its NOT NULL and its default", w.Name)
		}
		if _, twice := opts.Widen[w.Name]; twice {
			return opts, usageErrorf("--widen names column %q twice", w.Name)
		}
		opts.Widen[w.Name] = w.Type
	}
	if cmd.Flags().Changed("binlog") {
		opts.Binlog = &f.binlog
	}
	if !cmd.Flags().Changed("horizon") {
		return opts, nil
	}

	if schema.Sequence() < 0 {
		return opts, errors.New("only a table with a sequence column has a horizon")
	}
	var err error
	opts.Horizon, err = typeAfter(opts, schema.Field(schema.Sequence())).Parse(f.horizon)
	if err != nil {
		return opts, usageErrorf("--horizon: %w", err)
	}
	return opts, nil
}

// typeAfter returns the type that a column has once opts have applied.
func typeAfter(opts table.AlterOptions, f block.Field) column.Type {
	name := f.Name
	for old, renamed := range opts.Rename {
		if strings.EqualFold(old, f.Name) {
			name = renamed
		}
	}
	for widened, typ := range opts.Widen {
		if strings.EqualFold(widened, name) {
			return typ
		}
	}
	return f.Type
}

// describeAlter says what opts have done to a table that now has this schema.
func describeAlter(opts table.AlterOptions, schema *block.Schema) string {
	var clauses []string
	did := func(verb string, columns int) {
		if columns > 0 {
			clauses = append(clauses, verb+" "+counted(columns, "column"))
		}
	}
	did("dropped", len(opts.Drop))
	did("renamed", len(opts.Rename))
	did("widened", len(opts.Widen))
	did("added", len(opts.Add))
	did("indexed", len(opts.Indexes))
	did("gave a Bloom filter to", len(opts.Blooms))
	if !opts.Horizon.IsNull() {
		clauses = append(clauses, "the horizon is "+schema.Field(schema.Sequence()).Type.Format(opts.Horizon))
	}
	if opts.Binlog != nil {
		clauses = append(clauses, fmt.Sprint("the binlog is ", *opts.Binlog))
	}
	return strings.Join(clauses, ", ")
}
