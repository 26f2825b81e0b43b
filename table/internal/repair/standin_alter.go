package repair

import (
	"context"
	"maps"
	"slices"

	"github.com/cowseg/cowseg/block"
	"github.com/cowseg/cowseg/internal/schemachange"
	"github.com/cowseg/cowseg/segment"
	"github.com/cowseg/cowseg/table/internal/deltalog"
	"github.com/cowseg/cowseg/table/internal/versions"
)

// A lost alter is told by its copies of segments. Each has the new schema, and names its source,
// whose place and hidden rows it took.

// isLater reports whether the schema of a segment comes after the table's. It may well come before: a
// load that was open across an alter commits segments with the columns that it began with.
func isLater(stored, table *block.Schema) bool {
	if stored.LastID() != table.LastID() {
		return stored.LastID() > table.LastID()
	}
	change := schemachange.Between(table, stored)
	return stored.Evolved() && len(change.Added()) == 0 && len(change.Altered()) > 0
}

// replaceSources puts each of the commit's own segments that is a copy in the place of its source. If
// there are any, the commit was an alter.
func (in *standIn) replaceSources(ctx context.Context) error {
	in.copyOf = map[string]string{}
	// If an alter copied a segment twice, it was the later copy that it committed.
	for _, name := range slices.Sorted(slices.Values(in.own)) {
		if in.files[name] == nil {
			continue
		}
		var path string
		err := in.withReader(ctx, name, func(r *segment.Reader) error {
			path = versions.SourceOf(r)
			return nil
		})
		if err != nil {
			return err
		}
		if path == "" {
			continue
		}
		in.Operation = deltalog.OperationAlter
		source := in.before.Files.Find(path)
		if source == nil { // a merge had taken it by the time of the commit
			delete(in.files, name)
			continue
		}
		delete(in.files, path)
		delete(in.files, in.copyOf[path])
		in.copyOf[path] = name
		in.files[name].Order = source.Order
	}
	return nil
}

// hideAsInSources gives each copy of which the sequel does not tell the hidden rows of its source.
func (in *standIn) hideAsInSources(ctx context.Context) error {
	var copies []*rows
	for _, path := range slices.Sorted(maps.Keys(in.copyOf)) {
		name := in.copyOf[path]
		if in.known[name] {
			continue
		}
		hidden, err := (&versions.Segment{File: in.before.Files.Find(path)}).HiddenRows(ctx, in.log)
		if err != nil {
			return err
		}
		copies = append(copies, &rows{File: in.files[name], hidden: hidden})
	}
	return in.writeVectors(ctx, copies)
}
