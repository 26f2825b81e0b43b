package main

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/cowseg/cowseg/binlog"
	"github.com/cowseg/cowseg/block"
	"github.com/cowseg/cowseg/cmd/cowseg/internal/input"
	"github.com/cowseg/cowseg/segment"
	"github.com/cowseg/cowseg/table"
)

var binlogModes = map[string]binlog.Mode{"full": binlog.Full, "linked": binlog.Linked, "after": binlog.After, "off": binlog.Off}

// definitionFlags describe a new table.
type definitionFlags struct {
	design  input.Design
	def     table.Definition // with no Schema
	changed func(flag string) bool
}

func (d *definitionFlags) add(cmd *cobra.Command, schemaHelp string) {
	flags := cmd.Flags()
	d.changed = flags.Changed
	flags.Var(fields(&d.design.Fields), "schema", schemaHelp)
	flags.Var(names(&d.design.Key), "key", "columns that identify a row; without a key, a load only appends")
	flags.StringVar(&d.design.Sequence, "sequence", "", "`column` that orders the writes of a key: a lower value is stale")
	addLayoutFlags(cmd, &d.def.Layout)
	flags.Var(choice(&d.def.Binlog, "mode", binlogModes), "binlog", "full (copies before images; the default), linked (points to them), after or off")
	flags.Var(choice(&d.def.Codec, "codec", map[string]segment.Codec{"snappy": segment.Snappy, "zstd": segment.Zstd, "none": segment.Uncompressed}),
		"codec", "snappy (the default), zstd or none")
	flags.Var(names(&d.def.Indexes), "index", "columns that get an inverted index")
	flags.Var(names(&d.def.Blooms), "bloom", "columns that get a Bloom filter")
}

// schema returns the schema of --schema, --key and --sequence.
func (d *definitionFlags) schema() (*block.Schema, error) {
	s, err := block.NewSchema(d.design.Fields...)
	if err != nil {
		return nil, err
	}
	s, err = s.WithKey(d.design.Key...)
	if err != nil {
		return nil, err
	}
	return s.WithSequence(d.design.Sequence)
}

// fields returns a flag for columns such as 'id int64 not null, name string'.
func fields(value *[]block.Field) *parsed[[]block.Field] {
	return flagOf(value, "columns", func(text string) ([]block.Field, error) {
		s, err := block.ParseSchema(text)
		if err != nil {
			return nil, err
		}
		list := s.Fields()
		for i := range list {
			list[i].ID = 0 // the schema that takes the column gives it an id
		}
		return append(*value, list...), nil
	})
}

// check refuses each flag that was given and contradicts an existing table.
func (d *definitionFlags) check(def table.Definition) error {
	s := def.Schema
	var errs []error
	differ := func(flag string, same bool, has string) {
		if d.changed(flag) && !same {
			errs = append(errs, fmt.Errorf("--%s differs from the table, which has %s: it is fixed when a table is created, so leave the flag out", flag, has))
		}
	}
	lists := func(flag, noun string, given, has []string, ordered bool) {
		shown := "no " + noun
		if len(has) > 0 {
			shown = "the " + noun + " " + strings.Join(has, ",")
		}
		// Places are compared, not names, which a flag may spell differently.
		givenPlaces := input.Places(s, given)
		tablePlaces := input.Places(s, has)
		if !ordered {
			slices.Sort(givenPlaces)
			slices.Sort(tablePlaces)
		}
		differ(flag, slices.Equal(givenPlaces, tablePlaces), shown)
	}
	var sequence []string
	if s.Sequence() >= 0 {
		sequence = []string{s.Field(s.Sequence()).Name}
	}
	lists("key", "key", d.design.Key, s.KeyNames(), true)
	lists("sequence", "sequence column", []string{d.design.Sequence}, sequence, true)
	d.checkLayout(def, differ)
	lists("index", "index", d.def.Indexes, def.Indexes, false)
	lists("bloom", "Bloom filter", d.def.Blooms, def.Blooms, false)
	alterable := d.def.Binlog.HasBeforeImages() && def.Binlog.HasBeforeImages()
	if alterable && d.changed("binlog") && d.def.Binlog != def.Binlog {
		errs = append(errs, fmt.Errorf("--binlog differs from the table, which has the binlog %v: change it with `cowseg alter --binlog`, after `cowseg upgrade` if the table is in format 1", def.Binlog))
	} else {
		differ("binlog", d.def.Binlog == def.Binlog, fmt.Sprint("the binlog ", def.Binlog))
	}
	differ("codec", d.def.Codec == def.Codec, fmt.Sprint("the codec ", def.Codec))
	for _, given := range d.design.Fields {
		i := input.Places(s, []string{given.Name})[0]
		if i < 0 {
			differ("schema", false, fmt.Sprintf("no column %q", given.Name))
			continue
		}
		has := s.Field(i)
		// A key column is never nullable, whether or not the flag says "not null".
		sameNulls := has.Nullable == given.Nullable || slices.Contains(s.Key(), i)
		same := has.Type.Equal(given.Type) && has.Default.Equal(given.Default) && sameNulls
		differ("schema", same, describeField(has))
	}
	return errors.Join(errs...)
}

func describeField(f block.Field) string {
	s, err := block.NewSchema(f)
	if err != nil {
		return f.Name
	}
	return s.String()
}
