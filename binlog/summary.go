package binlog

import (
	"encoding/json"
	"fmt"
	"math"
	"slices"

	"github.com/cowseg/cowseg/block"
	"github.com/cowseg/cowseg/segment"
)

const (
	summaryKey = "cowseg-binlog"
	// A file that holds all of its images has the first format, which every release reads. Any
	// other has the second, so that a reader which knows only the first refuses it.
	firstFormat  = 1
	secondFormat = 2
)

// content says what the rows of a file are.
type content string

const (
	allImages    content = ""
	afterImages  content = "after" // the file is a segment of the table
	beforeImages content = "before"
	linksOnly    content = "links"
	droppedRows  content = "dropped" // never in a footer: see Dropped
)

// summary is what a change file says of itself in its footer.
type summary struct {
	Version  int     `json:"version"`
	Mode     Mode    `json:"mode"`
	Inserted int64   `json:"inserted"`
	Updated  int64   `json:"updated"`
	Deleted  int64   `json:"deleted"`
	Holds    content `json:"holds,omitempty"`
	// Segments are the files that have the images which this one lacks.
	Segments []string `json:"segments,omitempty"`
	// WholeSegment says that the after images are all the rows of Segments[0].
	WholeSegment bool `json:"wholeSegment,omitempty"`
	// Schema is that of the images, in a file of links.
	Schema *block.Schema `json:"schema,omitempty"`
}

func (s summary) afterImages() int64 { return s.Inserted + s.Updated }

func (s summary) beforeImages() int64 {
	if s.Mode.HasBeforeImages() {
		return s.Updated + s.Deleted
	}
	return s.Deleted
}

func (s summary) records() int64 { return s.afterImages() + s.beforeImages() }

// rows returns how many rows the file itself has.
func (s summary) rows() int64 {
	switch s.Holds {
	case afterImages:
		return s.afterImages()
	case beforeImages:
		return s.beforeImages()
	}
	return s.records()
}

func (s summary) info(file segment.Info) Info {
	return Info{Size: file.Size, Records: s.records(), Inserted: s.Inserted, Updated: s.Updated, Deleted: s.Deleted, CopiedBytes: file.CopiedBytes}
}

// hasChangeType reports whether the file's last column is _change_type.
func (s summary) hasChangeType() bool { return s.Holds != afterImages || s.Mode != Linked }

// finish puts s into the footer of file, and finishes it.
func (s summary) finish(file *segment.Writer) (segment.Info, error) {
	s.Version = secondFormat
	if s.Holds == allImages {
		s.Version = firstFormat
	}
	text, err := json.Marshal(s)
	if err != nil {
		return segment.Info{}, err
	}
	file.SetMetadata(summaryKey, string(text))
	return file.Finish()
}

// wellFormed reports whether the fields of s agree with each other.
func (s summary) wellFormed() bool {
	switch {
	case s.Version < firstFormat, s.Mode == Off,
		min(s.Inserted, s.Updated, s.Deleted) < 0,
		max(s.Inserted, s.Updated, s.Deleted) > math.MaxUint32,
		s.records() > math.MaxUint32,
		(s.Version == firstFormat) != (s.Holds == allImages),
		(s.Schema != nil) != (s.Holds == linksOnly),
		s.WholeSegment && len(s.Segments) == 0,
		slices.Contains(s.Segments, ""):
		return false
	}
	switch s.Holds {
	case allImages:
		return s.Mode != Linked && len(s.Segments) == 0
	case afterImages:
		return s.Deleted == 0 && len(s.Segments) == 0
	case beforeImages:
		return s.Mode != Linked && s.WholeSegment && len(s.Segments) == 1
	case linksOnly:
		return s.Mode == Linked
	}
	return false
}

// readSummary returns the summary of a change file, checked against the rest of its footer.
func readSummary(file *segment.Reader) (summary, error) {
	var s summary
	text, ok := file.Metadata()[summaryKey]
	if !ok {
		return s, damaged("it is not a change file: its footer has no %s", summaryKey)
	}
	err := json.Unmarshal([]byte(text), &s)
	stored := file.Schema()
	switch {
	case s.Version > secondFormat: // ahead of err, since a newer summary need not parse
		return s, fmt.Errorf("%w: the change file has format %d, and this version of cowseg reads up to %d", segment.ErrNewerFormat, s.Version, secondFormat)
	case err != nil || !s.wellFormed():
		return s, damaged("its %s is malformed", summaryKey)
	case s.rows() != file.Info().Rows:
		return s, damaged("it has %d rows, but its footer counts %d records", file.Info().Rows, s.rows())
	case s.hasChangeType() && (stored.Len() < 2 || stored.Index(block.ChangeType) != stored.Len()-1):
		return s, damaged("its last column is not %s", block.ChangeType)
	case s.hasChangeType() && !stored.Field(stored.Len()-1).Type.Equal(changeTypeType):
		return s, damaged("its %s is not a string", block.ChangeType)
	}
	return s, nil
}

// imageSchema returns the schema of the images of a file that has this summary and the schema
// stored.
func (s summary) imageSchema(stored *block.Schema) (*block.Schema, error) {
	fields := stored.Fields()
	if s.hasChangeType() {
		fields = fields[:len(fields)-1]
	}
	schema, err := withFields(stored, fields)
	if err == nil && s.Holds == linksOnly {
		if !schema.Equal(linkSchema) {
			return nil, damaged("its columns are not those of links")
		}
		schema, err = withFields(s.Schema, s.Schema.Fields())
	}
	switch {
	case err != nil:
		return nil, damaged("its schema: %v", err)
	case len(schema.Key()) == 0 && s.records() != s.Inserted && s.records() != s.Deleted:
		return nil, damaged("it has no key, but its records are neither all inserts nor all deletes")
	case s.Holds == afterImages: // a segment has the table's own schema
		return FileSchema(schema, s.Mode), nil
	}
	return schema, nil
}
