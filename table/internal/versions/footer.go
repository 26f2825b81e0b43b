package versions

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"slices"

	"github.com/cowseg/cowseg/block"
	"github.com/cowseg/cowseg/flush"
	"github.com/cowseg/cowseg/segment"
)

// TakeSettings gives a definition that the log has lost the settings that a segment shows.
func (d *Definition) TakeSettings(r *segment.Reader) error {
	d.Indexes = nil
	d.Blooms = nil
	for _, c := range r.Describe().Columns {
		if c.Codec == segment.Zstd {
			d.Codec = segment.Zstd
		}
		if slices.Contains(c.Indexes, "inverted") {
			d.Indexes = append(d.Indexes, c.Name)
		}
		if slices.Contains(c.Indexes, "bloom") {
			d.Blooms = append(d.Blooms, c.Name)
		}
	}
	return json.Unmarshal([]byte(cmp.Or(r.Metadata()[footerLayout], "null")), &d.Layout)
}

// footerLayout is the key of a divided table's layout in the footers of its segments. No other
// file would tell it if version 0 were lost before the first checkpoint.
const footerLayout = "cowseg-layout"

func (d Definition) footerMetadata() map[string]string {
	if !d.Divided() {
		return nil
	}
	text, _ := json.Marshal(d.Layout) // strings and numbers cannot fail
	return map[string]string{footerLayout: string(text)}
}

// footerSource is the key under which a segment that an alter has written names the one that it
// is a copy of. A repair rebuilds the alter's commit from it.
const footerSource = "cowseg-copy-of"

// CopyOptions returns how an alter writes its copy of the segment at this path.
func (d Definition) CopyOptions(source string) segment.Options {
	opts := d.SegmentOptions()
	opts.Metadata = map[string]string{footerSource: source}
	maps.Copy(opts.Metadata, d.footerMetadata())
	return opts
}

// SourceOf returns the path of the segment of which r reads an alter's copy, or "".
func SourceOf(r *segment.Reader) string { return r.Metadata()[footerSource] }

// TabletOf returns the tablet that a segment's rows and tombstones belong to.
func (d Definition) TabletOf(ctx context.Context, r *segment.Reader) (flush.Tablet, error) {
	if !d.Divided() {
		return flush.Tablet{}, nil
	}
	var first *block.Block
	var err error
	if len(d.Schema.Key()) > 0 {
		first, err = d.Schema.DecodeKeys([][]byte{r.Info().MinKey})
	} else {
		first, err = r.Fetch(ctx, []uint32{0}, d.Schema)
	}
	if err != nil {
		return flush.Tablet{}, err
	}
	defer first.Release()
	tablets, err := d.Layout.Tablets(d.Schema, first.View())
	if err != nil {
		return flush.Tablet{}, err
	}
	return tablets[0], nil
}
