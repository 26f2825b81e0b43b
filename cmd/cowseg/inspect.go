package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/cowseg/cowseg/block"
	"github.com/cowseg/cowseg/cmd/cowseg/internal/output"
	"github.com/cowseg/cowseg/internal/parallel"
	"github.com/cowseg/cowseg/segment"
	"github.com/cowseg/cowseg/storage"
	"github.com/cowseg/cowseg/table"
)

func (a *app) inspectCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "inspect TABLE|FILE",
		Short: "Show the schema, and how each column is stored",
		Long:  "Show the schema, and for each column its encodings, indexes and share of the bytes.\nA FILE is one of a table's segments or change files.",
		Args:  arguments,
	}
	jsonFlag(cmd)
	a.storeFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		ctx := cmd.Context()
		location := args[0]
		if dir, name, ok := splitFile(location); ok {
			return a.withStore(cmd, dir, func(store storage.Store) error { return inspectFile(cmd, store, name) })
		}
		return a.withStore(cmd, location, func(store storage.Store) error {
			return a.withTable(ctx, store, func(t *table.Table) error { return inspectTable(cmd, store, t) })
		})
	}
	return cmd
}

// splitFile reports whether location names a file rather than a table.
func splitFile(location string) (dir, name string, ok bool) {
	if strings.Contains(location, "://") {
		i := strings.LastIndexByte(location, '/')
		return location[:i], location[i+1:], strings.HasSuffix(location, ".parquet")
	}
	info, err := os.Stat(location)
	return filepath.Dir(location), filepath.Base(location), err == nil && !info.IsDir()
}

// usage is how a column is stored, over one or more files.
type usage struct {
	Name       string   `json:"name"`
	Type       string   `json:"type"`
	Nullable   bool     `json:"nullable"`
	Encodings  []string `json:"encodings"`
	Indexes    []string `json:"indexes"`
	Bytes      int64    `json:"bytes"`
	IndexBytes int64    `json:"index_bytes"`
}

func newUsage(s *block.Schema) []usage {
	columns := make([]usage, s.Len())
	for i, f := range s.Fields() {
		columns[i] = usage{Name: f.Name, Type: f.Type.String(), Nullable: f.Nullable, Encodings: []string{}, Indexes: []string{}}
	}
	return columns
}

// addUsage adds one file to the usage of the columns of s.
func addUsage(columns []usage, s *block.Schema, d segment.Description) {
	union := func(have, more []string) []string {
		for _, name := range more {
			if !slices.Contains(have, name) {
				have = append(have, name)
			}
		}
		return have
	}
	for _, c := range d.Columns {
		if i := s.Index(c.Name); i >= 0 {
			u := &columns[i]
			u.Encodings = union(u.Encodings, c.Encodings)
			u.Indexes = union(u.Indexes, c.Indexes)
			u.Bytes += c.Bytes
			u.IndexBytes += c.IndexBytes
			if c.Codec != segment.Uncompressed {
				u.Encodings = union(u.Encodings, []string{c.Codec.String()})
			}
		}
	}
}

// addSegments is addUsage for each segment. The log does not say how columns are stored, so it
// reads every footer: several at a time, as a table with tablets has thousands. It returns the bytes
// that dropped columns still take.
func addSegments(ctx context.Context, store storage.Store, columns []usage, s *block.Schema, segments []table.SegmentInfo) (dropped int64, _ error) {
	const atOnce = 16
	for batch := range slices.Chunk(segments, atOnce) {
		described := make([]segment.Description, len(batch))
		err := parallel.Each(ctx, len(batch), atOnce, func(ctx context.Context, i int) error {
			return withSegment(ctx, store, batch[i].Name, func(r *segment.Reader) { described[i] = r.Describe() })
		})
		if err != nil {
			return 0, err
		}
		for _, d := range described {
			addUsage(columns, s, d)
			for _, c := range d.Columns {
				if s.Index(c.Name) < 0 && c.Name != block.ChangeType {
					dropped += c.Bytes + c.IndexBytes
				}
			}
		}
	}
	return dropped, nil
}

func withSegment(ctx context.Context, store storage.Store, name string, use func(*segment.Reader)) error {
	f, err := store.Open(ctx, name)
	if err != nil {
		return err
	}
	r, err := segment.Open(ctx, name, f)
	if err != nil {
		return err
	}
	use(r)
	return r.Close()
}

// fileFacts is what inspect tells of one file.
type fileFacts struct {
	Version       int           `json:"format_version"`
	Size          int64         `json:"size"`
	Rows          int64         `json:"rows"`
	Tombstones    int64         `json:"tombstones"`
	RowGroups     int           `json:"row_groups"`
	KeyIndexBytes int64         `json:"key_index_bytes"`
	Schema        *block.Schema `json:"schema"`
	Columns       []usage       `json:"columns"`
}

func inspectFile(cmd *cobra.Command, store storage.Store, name string) error {
	var r fileFacts
	err := withSegment(cmd.Context(), store, name, func(file *segment.Reader) {
		info := file.Info()
		d := file.Describe()
		r.Version = d.Version
		r.RowGroups = d.RowGroups
		r.KeyIndexBytes = d.KeyIndexBytes
		r.Size = info.Size
		r.Rows = info.Rows
		r.Tombstones = info.Tombstones
		r.Schema = file.Schema()
		r.Columns = newUsage(r.Schema)
		addUsage(r.Columns, r.Schema, d)
	})
	if err != nil {
		return err
	}
	if wantsJSON(cmd) {
		return report(cmd, r, "")
	}
	return printUsage(cmd.OutOrStdout(), r.Schema, r.Columns, [][2]string{
		{"format", fmt.Sprint("version ", r.Version)},
		{"rows", fmt.Sprintf("%d in %s, and %s", r.Rows, counted(r.RowGroups, "row group"), counted(r.Tombstones, "tombstone"))},
		{"size", fmt.Sprintf("%s, of which the key index is %s", bytesText(r.Size), bytesText(r.KeyIndexBytes))},
	})
}

func inspectTable(cmd *cobra.Command, store storage.Store, t *table.Table) error {
	s, err := t.Snapshot(cmd.Context())
	if err != nil {
		return err
	}
	defer s.Close()
	d := s.Describe()
	columns := newUsage(s.Schema())
	var hidden, tombstones int64
	for _, info := range d.Segments {
		hidden += info.Hidden
		tombstones += info.Tombstones
	}
	dropped, err := addSegments(cmd.Context(), store, columns, s.Schema(), d.Segments)
	if err != nil {
		return err
	}
	partitions := partitionsOf(d)
	if wantsJSON(cmd) {
		return report(cmd, struct {
			table.Description
			Columns    []usage          `json:"columns"`
			Partitions []partitionUsage `json:"partitions,omitzero"`
			Dropped    int64            `json:"dropped_bytes,omitzero"`
		}{d, columns, partitions, dropped}, "")
	}

	// The text has the facts, then a line for each column, and then one for each partition.
	facts := [][2]string{
		{"version", fmt.Sprintf("%d; the oldest kept is %d", d.Version, d.OldestVersion)},
		{"rows", fmt.Sprintf("%d, with %d hidden and %s", d.Rows, hidden, counted(tombstones, "tombstone"))},
		{"size", fmt.Sprintf("%s in %s", bytesText(d.Size), counted(len(d.Segments), "segment"))},
		{"tablets", tabletsText(d.Definition.Layout, len(partitions))},
		{"binlog", d.Definition.Binlog.String()},
		{"codec", d.Definition.Codec.String()},
		{"horizon", d.Horizon},
	}
	if dropped > 0 {
		facts = append(facts, [2]string{"dropped", "columns still take " + bytesText(dropped) + ", until compact --full"})
	}
	for _, source := range slices.Sorted(maps.Keys(d.Sources)) {
		facts = append(facts, [2]string{"source", fmt.Sprintf("%s at offset %d", source, d.Sources[source])})
	}
	if err := printUsage(cmd.OutOrStdout(), s.Schema(), columns, facts); err != nil {
		return err
	}
	return printPartitions(cmd.OutOrStdout(), partitions)
}

// printUsage prints the facts that are not empty, each a name and a text, and then
// a line for each column.
func printUsage(out io.Writer, s *block.Schema, columns []usage, facts [][2]string) error {
	facts = append(facts, [2]string{"key", strings.Join(s.KeyNames(), ", ")})
	if s.Sequence() >= 0 {
		facts = append(facts, [2]string{"sequence", s.Field(s.Sequence()).Name})
	}
	var head strings.Builder
	for _, fact := range facts {
		if fact[1] != "" {
			fmt.Fprintf(&head, "%-9s %s\n", fact[0], output.Printable(fact[1]))
		}
	}
	_, err := fmt.Fprintln(out, head.String())

	total := int64(0)
	for _, c := range columns {
		total += c.Bytes + c.IndexBytes
	}
	grid := output.NewGrid(out,
		[]string{"column", "type", "encoding", "indexes", "bytes", "share", ""},
		[]bool{false, false, false, false, true, true, false})
	// The bars would leave a narrow terminal no room for the words.
	const roomForBars = 120
	width := output.TerminalWidth(out)
	showBars := width == 0 || width >= roomForBars
	for i, c := range columns {
		if f := s.Field(i); !f.Default.IsNull() {
			c.Type += " default " + f.Type.Format(f.Default)
		}
		if !c.Nullable {
			c.Type += " not null"
		}
		share := float64(c.Bytes+c.IndexBytes) / float64(max(total, 1))
		drawn := ""
		if showBars {
			drawn = bar(share)
		}
		err = errors.Join(err, grid.Add(c.Name, c.Type, strings.ToLower(strings.Join(c.Encodings, ", ")), strings.Join(c.Indexes, ", "),
			bytesText(c.Bytes+c.IndexBytes), fmt.Sprintf("%.1f%%", 100*share), drawn))
	}
	return errors.Join(err, grid.Flush())
}

// bar draws a share from 0 to 1, to the nearest eighth of a character.
func bar(share float64) string {
	const fullWidth = 20
	partBlocks := []string{"", "▏", "▎", "▍", "▌", "▋", "▊", "▉"}
	eighths := int(share*fullWidth*8 + 0.5)
	return strings.Repeat("█", eighths/8) + partBlocks[eighths%8]
}
