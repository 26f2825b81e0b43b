package flush

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"github.com/cowseg/cowseg/segment"
	"github.com/cowseg/cowseg/storage"
)

// mergeOutputs are the files that one pass of a merge writes, one after another.
type mergeOutputs struct {
	*merge
	tablet     Tablet
	finished   []Segment
	keepsEmpty bool // a file with nothing in it is an output too

	// The file that is being written, if file is not nil.
	name   string
	file   storage.Writer
	writer *segment.Writer
}

// write makes the durable outputs of a pass.
func (m *merge) write(ctx context.Context, tablet Tablet, inputs []segment.MergeInput, opts segment.MergeOptions) (mergePass, error) {
	out := &mergeOutputs{merge: m, tablet: tablet}
	defer out.abort()
	moved, err := segment.MergeInto(ctx, func() (*segment.Writer, error) { return out.next(ctx) }, inputs, opts)
	if err == nil {
		err = out.finish()
	}
	return mergePass{outputs: out.finished, moved: moved}, err
}

// next finishes the present file, if there is one, and begins another.
func (o *mergeOutputs) next(ctx context.Context) (*segment.Writer, error) {
	if o.file != nil {
		if err := o.finish(); err != nil {
			return nil, err
		}
	}
	o.name = o.Name(o.named)
	o.named++
	o.made = append(o.made, o.name)
	file, err := o.Store.Create(ctx, o.name)
	if err != nil {
		return nil, o.failed(err)
	}
	o.file = file
	o.writer, err = segment.NewWriter(file, o.Schema, o.Segment)
	return o.writer, err
}

// finish makes the present file durable, unless it has nothing in it.
func (o *mergeOutputs) finish() error {
	info, err := o.writer.Finish()
	if err != nil {
		return o.failed(err)
	}
	if info.Rows+info.Tombstones == 0 && !o.keepsEmpty {
		o.abort()
		return nil
	}
	if err := o.file.Finish(); err != nil {
		return o.failed(err)
	}
	o.file = nil
	o.finished = append(o.finished, segmentOf(o.name, o.tablet, info))
	return nil
}

// failed explains an error of the present file. A call that fails may still have made the file.
// Only a name that proves to be taken is someone else's file, and not ours to remove.
func (o *mergeOutputs) failed(err error) error {
	if errors.Is(err, fs.ErrExist) {
		o.made = o.made[:len(o.made)-1]
	}
	return fmt.Errorf("writing %s: %w", o.name, err)
}

func (o *mergeOutputs) abort() {
	if o.writer != nil {
		o.writer.Abort()
	}
	if o.file != nil {
		_ = o.file.Abort() // removeAllBut tries again, and reports it if the file stays
		o.file = nil
	}
}

// removeAllBut removes the merge's other files, even if ctx has ended.
func (m *merge) removeAllBut(ctx context.Context, keep []Segment) error {
	kept := make(map[string]bool, len(keep))
	for _, s := range keep {
		kept[s.Name] = true
	}
	var errs []error
	m.made = slices.DeleteFunc(m.made, func(name string) bool {
		if kept[name] {
			return false
		}
		m.Cache.Forget(name)
		err := m.Store.Remove(context.WithoutCancel(ctx), name)
		if err != nil {
			errs = append(errs, fmt.Errorf("removing %s: %w", name, err))
		}
		return err == nil
	})
	return errors.Join(errs...)
}

// segmentOf describes a segment that has just been written.
func segmentOf(name string, tablet Tablet, info segment.Info) Segment {
	return Segment{
		Name: name, Tablet: tablet, Size: info.Size, Rows: info.Rows, Tombstones: info.Tombstones,
		MinKey: info.MinKey, MaxKey: info.MaxKey, Statistics: info.Statistics,
	}
}
