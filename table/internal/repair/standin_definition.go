package repair

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/cowseg/cowseg/binlog"
	"github.com/cowseg/cowseg/block"
	"github.com/cowseg/cowseg/column"
	"github.com/cowseg/cowseg/segment"
	"github.com/cowseg/cowseg/table/internal/deltalog"
	"github.com/cowseg/cowseg/table/internal/versions"
)

// define sets the stand-in's format and definition, and makes it store them if the lost commit
// must have: it created the table, upgraded it or altered it.
func (in *standIn) define(ctx context.Context) error {
	// These commits were made under the definition that is sought.
	under := in.later
	redefinedAt := slices.IndexFunc(in.later, func(c *deltalog.Commit) bool { return c.Metadata != nil })
	if redefinedAt >= 0 {
		under = in.later[:redefinedAt]
	}

	// Start from the nearest definition on record.
	nearest := deltalog.Empty()
	nearest.Metadata = in.before.Metadata
	protocol := in.before.Protocol
	exact := in.end != nil && redefinedAt < 0
	if exact {
		nearest.Metadata = in.end.Metadata
		protocol = in.end.Protocol
	} else if redefinedAt >= 0 {
		nearest.Metadata = cmp.Or(nearest.Metadata, in.later[redefinedAt].Metadata)
	}
	var horizon column.Value
	if nearest.Metadata != nil {
		v, err := versions.Decode(nearest, nil)
		if err != nil {
			return err
		}
		in.def = v.Def
		horizon = v.Horizon
	}
	in.format = formatOf(protocol, under)
	if !exact {
		if err := in.learnFromFooters(ctx, under); err != nil {
			return err
		}
	}

	encoded, err := in.def.Encode(in.format, horizon)
	if err != nil {
		return err
	}
	unchanged := in.Version > 0 && in.format == in.before.Format() && maps.Equal(encoded.Properties, in.before.Metadata.Properties())
	if !unchanged {
		nearest.Protocol = in.before.Protocol
		in.Define(nearest, encoded)
	}
	return nil
}

// formatOf returns the format of some commits, given a protocol from before them or nil. Only
// format 2 has the statistics of columns, and only format 1 can lack them.
func formatOf(protocol *deltalog.Protocol, commits []*deltalog.Commit) deltalog.Format {
	format := deltalog.Format2
	if protocol != nil {
		format = protocol.Format()
	}
	for _, c := range commits {
		for _, f := range c.Added {
			if f.Statistics != "" {
				return deltalog.Format2
			}
			if f.Rows > 0 && protocol == nil {
				format = deltalog.Format1
			}
		}
	}
	return format
}

// learnFromFooters gives the definition the columns that the segments of these commits have. If
// none is on record, all of it comes from there.
func (in *standIn) learnFromFooters(ctx context.Context, commits []*deltalog.Commit) error {
	onRecord := in.def.Schema != nil
	// A definition that is borrowed from a later commit may have columns that were altered there.
	tooLate := in.before.Metadata == nil && len(in.def.Former) > 0
	names := slices.DeleteFunc(slices.Clone(in.own), func(name string) bool { return !strings.HasPrefix(name, deltalog.DataDir) })
	for _, c := range commits {
		for _, f := range c.Added {
			names = append(names, f.Path)
		}
	}
	for _, name := range names {
		err := in.withReader(ctx, name, func(r *segment.Reader) error {
			schema, err := tableSchema(r.Schema())
			if err != nil || in.def.Schema != nil && !tooLate && !isLater(schema, in.def.Schema) {
				return err
			}
			if onRecord && !tooLate {
				in.def, err = in.def.WithSchema(schema, in.Version)
				return err
			}
			tooLate = false
			in.def.Schema = schema
			in.def.Former = nil
			return in.def.TakeSettings(r)
		})
		if err != nil && !versions.IsDamage(err) {
			return err
		}
	}
	if in.def.Schema == nil {
		return errors.New("no commit, checkpoint or segment is left that tells the table's columns")
	}
	if onRecord {
		return nil
	}
	return in.learnBinlogMode(ctx, commits)
}

// tableSchema returns a segment's schema without the column that only its binlog needs.
func tableSchema(stored *block.Schema) (*block.Schema, error) {
	schema, err := block.NewSchema(slices.DeleteFunc(stored.Fields(), func(f block.Field) bool { return f.Name == block.ChangeType })...)
	if err == nil && len(stored.Key()) > 0 {
		schema, err = schema.WithKey(stored.KeyNames()...)
	}
	if err == nil && stored.Sequence() >= 0 {
		schema, err = schema.WithSequence(stored.Field(stored.Sequence()).Name)
	}
	return schema, err
}

func (in *standIn) learnBinlogMode(ctx context.Context, commits []*deltalog.Commit) error {
	for _, c := range slices.Backward(commits) {
		if c.Counts.Changed() > 0 && len(c.Changes) == 0 && !c.Unlogged() {
			in.def.Binlog = binlog.Off
			return nil
		}
		for _, f := range c.Changes {
			if f.Dropped {
				continue // a segment need not tell the mode
			}
			r, err := binlog.Open(ctx, in.store, binlog.File{Name: f.Path})
			if err == nil {
				in.def.Binlog = r.Mode()
				return r.Close()
			} else if !versions.IsDamage(err) {
				return err
			}
		}
	}
	return nil
}
