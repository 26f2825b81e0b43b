package deltalog

import (
	"errors"
	"fmt"
	"slices"

	"github.com/cowseg/cowseg/flush"
)

// ChangeFile is one file of a commit's binlog. In format 2 it is stored as it is,
// in the commit's first line.
type ChangeFile struct {
	Path    string `json:"path"`
	Size    int64  `json:"size"`
	Records int64  `json:"records"`
	// Tablet holds the keys of all its records.
	Tablet flush.Tablet `json:"tablet,omitzero"`
	// CDC is set if a cdc action shows the file to other engines. In format 1 that
	// action is all that names the file, so CDC must be set.
	CDC bool `json:"cdc,omitempty"`
	// AfterImages, unless empty, is the segment of the same commit that holds the file's after
	// images. It is set only with CDC, and gets a cdc action too.
	AfterImages string `json:"afterImages,omitempty"`
	// Dropped says that the file is a segment which the commit removes, and that its records are the
	// deletes of all the rows that were live. Vector is that of the removal, and hides the others.
	Dropped bool    `json:"dropped,omitempty"`
	Vector  *Vector `json:"-"`
}

// OnlyAppends reports whether c adds whole segments and does nothing else to the
// files. Its add actions then tell other engines exactly what has changed.
func (c *Commit) OnlyAppends() bool {
	return len(c.Removed) == 0 && !slices.ContainsFunc(c.Added, func(f *File) bool { return f.Vector != nil })
}

// SegmentSizes adds to sizes those of the segments that c adds or removes. The images of its
// changes lie in no other.
func (c *Commit) SegmentSizes(sizes map[string]int64) {
	for _, f := range c.Added {
		sizes[f.Path] = f.Size
	}
	for _, r := range c.Removed {
		sizes[r.Path] = r.Size
	}
}

// cdcFiles returns what the cdc actions for these changes of c say. There Records is the number
// of a file's own rows.
func (c *Commit) cdcFiles(changes []ChangeFile) []ChangeFile {
	added := make(map[string]*File, len(c.Added))
	for _, f := range c.Added {
		added[f.Path] = f
	}
	var shown []ChangeFile
	for _, f := range changes {
		if !f.CDC {
			continue
		}
		if segment := added[f.AfterImages]; segment != nil {
			shown = append(shown, ChangeFile{Path: segment.Path, Size: segment.Size, Records: segment.Rows, Tablet: segment.Tablet, CDC: true})
			f.Records -= segment.Rows
			f.AfterImages = ""
		}
		shown = append(shown, f)
	}
	return shown
}

// adoptChanges replaces c.Changes, which came from the cdc actions, by the list in the
// commit's first line. The two must agree, or other engines would read other changes.
func (c *Commit) adoptChanges(all []ChangeFile) error {
	if !slices.Equal(c.cdcFiles(all), c.Changes) {
		return errors.New("its cdc actions differ from its list of change files")
	}
	c.Changes = all
	if !slices.ContainsFunc(all, func(f ChangeFile) bool { return f.Dropped }) {
		return nil
	}
	vectors := make(map[string]*Vector, len(c.Removed))
	for _, r := range c.Removed {
		vectors[r.Path] = r.Vector
	}
	for i, f := range all {
		if !f.Dropped {
			continue
		}
		vector, removed := vectors[f.Path]
		if !removed {
			return fmt.Errorf("its changes drop %s, which it does not remove", f.Path)
		}
		all[i].Vector = vector
	}
	return nil
}
