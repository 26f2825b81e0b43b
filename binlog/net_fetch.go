package binlog

import (
	"context"
	"errors"
	"slices"

	"github.com/cowseg/cowseg/block"
	"github.com/cowseg/cowseg/internal/parallel"
)

// A want is what a round needs of one file.
type want struct {
	file    int
	records []uint32 // rising
	// The first len(links) of the records lie in segments, and the others in the file itself.
	links []Link
	// The rows of the fetched block at which the images of each kind begin.
	firstLinked, firstOwn uint32
}

// row returns the row of the fetched block that has the image of w.records[i].
func (w *want) row(i uint32) uint32 {
	if linked := uint32(len(w.links)); i >= linked {
		return w.firstOwn + i - linked
	}
	return w.firstLinked + i
}

// fetch reads images into one block, and returns for each image that exists its row in that
// block. The even indexes of images are before images and the odd ones after images, and each
// kind is in key order.
func (in *inputs) fetch(ctx context.Context, images []image, schema *block.Schema) (*block.Block, []uint32, error) {
	// List the records wanted of each file. They must rise, so after images go first.
	byFile := make([]want, len(in.files))
	at := make([]uint32, len(images))
	total := 0
	for _, start := range [...]int{1, 0} {
		for i := start; i < len(images); i += 2 {
			if im := images[i]; im.exists() {
				w := &byFile[im.file]
				at[i] = uint32(len(w.records))
				w.records = append(w.records, im.row)
				total++
			}
		}
	}
	var wants []*want
	for i := range byFile {
		if w := &byFile[i]; len(w.records) > 0 {
			w.file = i
			wants = append(wants, w)
		}
	}

	// Visit each file once, for the images that it holds and the links to the others. Then follow
	// the links of all the files together, since they often lead to the same pages.
	all := block.New(schema)
	defer all.Release()
	for i := range schema.Len() {
		all.Edit().Column(i).Reserve(total, 0)
	}
	for group := range slices.Chunk(wants, parallelReads) {
		if err := in.visitFiles(ctx, all.Edit(), group); err != nil {
			return nil, nil, err
		}
	}
	linked := slices.DeleteFunc(wants, func(w *want) bool { return len(w.links) == 0 })
	for len(linked) > 0 {
		// An image has only the columns of its file's schema, whatever its segment has. So a batch
		// ends where the schema changes.
		n := 1
		for n < len(linked) && in.files[linked[n].file].schema.Identical(in.files[linked[0].file].schema) {
			n++
		}
		if err := in.followAll(ctx, all.Edit(), linked[:n]); err != nil {
			return nil, nil, err
		}
		linked = linked[n:]
	}

	for i, im := range images {
		if im.exists() {
			at[i] = byFile[im.file].row(at[i])
		}
	}
	b, err := all.Freeze()
	return b, at, err
}

// visitFiles fills in the links of wants, and appends to dst the images that their files hold.
func (in *inputs) visitFiles(ctx context.Context, dst block.Editor, wants []*want) error {
	schema := dst.Schema()
	parts := make([]*block.Block, len(wants))
	err := parallel.Each(ctx, len(wants), parallelReads, func(ctx context.Context, i int) error {
		w := wants[i]
		return in.withReader(ctx, w.file, func(r *Reader) (err error) {
			w.links, err = r.linksOf(ctx, w.records)
			own := w.records[len(w.links):]
			if err != nil || len(own) == 0 {
				return err
			}
			for j := range own {
				own[j] = r.rowOf(own[j])
			}
			parts[i], err = r.file.Fetch(ctx, own, schema)
			return err
		})
	})
	for i, part := range parts {
		if err == nil && part != nil {
			wants[i].firstOwn = uint32(dst.Column(0).Len())
			err = dst.AppendView(part.View())
		}
		part.Release()
	}
	return err
}

// linksOf returns the links of those of these rising records whose images lie in segments. They
// are always the first ones.
func (r *Reader) linksOf(ctx context.Context, records []uint32) ([]Link, error) {
	if r.summary.Holds == linksOnly {
		b, err := r.file.Fetch(ctx, records, linkSchema)
		if err != nil {
			return nil, err
		}
		defer b.Release()
		return r.summary.parseLinks(b.View())
	}
	n, _ := slices.BinarySearch(records, r.firstStored())
	links := make([]Link, n)
	for i := range links {
		links[i] = Link{Segment: r.summary.Segments[0], Row: records[i]}
	}
	return links, nil
}

// followAll appends to dst the images that the links of wants lead to. Their files have one
// schema.
func (in *inputs) followAll(ctx context.Context, dst block.Editor, wants []*want) error {
	var links []Link
	for _, w := range wants {
		w.firstLinked = uint32(dst.Column(0).Len() + len(links))
		links = append(links, w.links...)
	}
	first := &in.files[wants[0].file]
	columns, err := columnsToRead(first.schema, dst.Schema(), false)
	if err != nil {
		return err
	}
	images, err := in.segments.fetch(ctx, links, first.schema, columns)
	if inSegment, ok := errors.AsType[*FileError](err); ok {
		leadsThere := func(w *want) bool {
			return slices.ContainsFunc(w.links, func(l Link) bool { return l.Segment == inSegment.Name })
		}
		return inChangeFile(in.files[wants[slices.IndexFunc(wants, leadsThere)].file].Name, err)
	}
	if err != nil {
		return err
	}
	defer images.Release()
	conformed, err := images.View().Evolve(dst.Schema())
	if err != nil {
		return inChangeFile(first.Name, err)
	}
	defer conformed.Release()
	return dst.AppendView(conformed.View())
}
