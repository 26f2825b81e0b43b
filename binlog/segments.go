package binlog

import (
	"context"
	"errors"

	"github.com/cowseg/cowseg/block"
	"github.com/cowseg/cowseg/internal/rowfetch"
	"github.com/cowseg/cowseg/segment"
	"github.com/cowseg/cowseg/storage"
)

// SegmentOptions say how to read the segments that change files depend on. The zero value works.
type SegmentOptions struct {
	// Cache, unless nil, opens the segments, and must be over the same store as the change files.
	// Without it each Reader, or run of Net, keeps up to 64 segments open by itself.
	Cache *segment.Cache
	// Sizes has the sizes in bytes of any of the segments, by name. A segment of another size is
	// not the one meant, and counts as corrupt. The map must not change while it is in use.
	Sizes map[string]int64
}

// ownCacheSize is how many segments stay open for a caller who gives no cache.
const ownCacheSize = 64

// segments reads the segments that change files depend on. It is safe for concurrent use. Each of
// its errors is a *FileError that names the segment.
type segments struct {
	SegmentOptions
	ownsCache bool
}

func newSegments(files storage.Files, opts SegmentOptions) segments {
	if opts.Cache != nil {
		return segments{SegmentOptions: opts}
	}
	opts.Cache = segment.NewCache(files, ownCacheSize)
	return segments{SegmentOptions: opts, ownsCache: true}
}

// borrowed returns options that share the cache of s.
func (s segments) borrowed() SegmentOptions { return s.SegmentOptions }

func (s segments) close() {
	if s.ownsCache {
		_ = s.Cache.Close() // its files were only read
	}
}

// use calls read with the named segment open, once it has checked that the segment can hold
// images of this schema.
func (s segments) use(ctx context.Context, name string, images *block.Schema, read func(*segment.Reader) error) error {
	file, err := s.Cache.Open(ctx, name)
	if err != nil {
		return s.blame(name, err)
	}
	defer file.Close()
	if size, ok := s.Sizes[name]; ok && size != file.Info().Size {
		return s.blame(name, damaged("it has %d bytes, but %d were written", file.Info().Size, size))
	}
	if err := checkHolds(file.Schema(), images); err != nil {
		return s.blame(name, err)
	}
	return s.blame(name, read(file))
}

// blame returns err, unless it is nil, as an error of the named segment.
func (s segments) blame(name string, err error) error {
	if err == nil {
		return nil
	}
	err = foreignIsDamaged(err)
	if errors.Is(err, segment.ErrCorrupt) {
		s.Cache.Forget(name) // so that the next read finds the file if it has been restored
	}
	return &FileError{Name: name, Err: err}
}

// checkHolds checks that a segment of the schema stored can hold images of the other. It may
// have more columns, may lack those that are nullable, and may be of an earlier version.
func checkHolds(stored, images *block.Schema) error {
	if !images.SameKey(stored) {
		return damaged("its key is %q, but that of the changes is %q", stored.KeyNames(), images.KeyNames())
	}
	for i := range images.Len() {
		want := images.Field(i)
		at := stored.Locate(want)
		if at < 0 && !want.Nullable || at >= 0 && !want.Reads(stored.Field(at).Type) {
			return damaged("it lacks the column %q of type %v, which the changes have", want.Name, want.Type)
		}
	}
	return nil
}

// fetch returns these columns of the images that links lead to, in the order of the links.
// images is the schema of the whole images.
func (s segments) fetch(ctx context.Context, links []Link, images, columns *block.Schema) (*block.Block, error) {
	return rowfetch.With(ctx, links, columns, func(ctx context.Context, name string, rows []uint32) (b *block.Block, err error) {
		err = s.useRows(ctx, name, images, rows, func(file *segment.Reader) (err error) {
			b, err = file.Fetch(ctx, rows, columns)
			return err
		})
		return b, err
	})
}

// sizes returns about the bytes that each image takes in the block that fetch would return.
func (s segments) sizes(ctx context.Context, links []Link, images, columns *block.Schema) ([]int64, error) {
	return rowfetch.SizesWith(ctx, links, func(ctx context.Context, name string, rows []uint32) (sizes []int64, err error) {
		err = s.useRows(ctx, name, images, rows, func(file *segment.Reader) (err error) {
			sizes, err = file.RowSizes(ctx, rows, columns)
			return err
		})
		return sizes, err
	})
}

// useRows is use for a segment that must have these ascending rows.
func (s segments) useRows(ctx context.Context, name string, images *block.Schema, rows []uint32, read func(*segment.Reader) error) error {
	return s.use(ctx, name, images, func(file *segment.Reader) error {
		if last := rows[len(rows)-1]; int64(last) >= file.Info().Rows {
			return damaged("it has %d rows, but a change lies in its row %d", file.Info().Rows, last)
		}
		return read(file)
	})
}
