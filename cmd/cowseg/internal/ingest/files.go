package ingest

import (
	"context"
	"errors"
	"io"
	"os"
	"strings"
	"sync/atomic"

	"github.com/cowseg/cowseg/cmd/cowseg/internal/input"
	"github.com/cowseg/cowseg/cmd/cowseg/internal/input/unpack"
	"github.com/cowseg/cowseg/storage"
	"github.com/cowseg/cowseg/storage/s3"
)

// Files are the inputs of one load. One of them is open at a time, besides the streams.
type Files struct {
	list    []*file
	buckets map[string]*s3.Store
	notices []string
	empty   []string // the files of folders that were passed over for having no bytes
}

type file struct {
	name    string
	path    string    // on the disk or in store; empty for standard input
	store   *s3.Store // nil for a local file
	size    int64     // 0 for a stream
	depth   int       // the folders between it and the one that the user named
	folders []input.Folder
	read    atomic.Int64

	pipe  *io.PipeReader // stays open, since a stream cannot be opened again
	spool *unpack.Spool
}

// NewFiles finds the files at paths: each is a file, a folder, an s3:// object or prefix,
// or "-" for standard input. With folderColumns, a folder such as region=eu gives a
// column its value. The caller closes the result, which is nil after an error.
func NewFiles(ctx context.Context, paths []string, folderColumns bool) (_ *Files, err error) {
	files := &Files{buckets: map[string]*s3.Store{}}
	for i := 0; i < len(paths) && err == nil; i++ {
		switch path := paths[i]; {
		case path == "-":
			files.list = append(files.list, &file{name: "standard input"})
		case strings.HasPrefix(path, "s3://"):
			err = files.addS3(ctx, path)
		default:
			err = files.addLocal(ctx, path)
		}
	}
	for _, f := range files.list {
		if folderColumns && err == nil {
			f.folders, err = input.Folders(f.path, f.depth)
		}
	}
	if err != nil {
		return nil, errors.Join(err, files.Close())
	}
	return files, nil
}

// Names returns the name of each file, which for a local one is its path.
func (files *Files) Names() (names []string) {
	for _, f := range files.list {
		names = append(names, f.name)
	}
	return names
}

// Progress returns the bytes read and their total, which is -1 if an input is a
// stream. It may be called from any goroutine.
func (files *Files) Progress() (read, total int64) {
	for _, f := range files.list {
		if f.size == 0 {
			read += f.read.Load()
			total = -1
			continue
		}
		read += min(f.size, f.read.Load()) // a reader may go over some bytes twice
		if total >= 0 {
			total += f.size
		}
	}
	return read, total
}

// Close removes the copies of streams, and closes the connections to S3.
func (files *Files) Close() error {
	var errs []error
	for _, f := range files.list {
		if f.spool != nil {
			errs = append(errs, f.spool.Close())
		}
		if f.pipe != nil {
			errs = append(errs, f.pipe.Close())
		}
	}
	for _, store := range files.buckets {
		errs = append(errs, store.Close())
	}
	return errors.Join(errs...)
}

// sources returns the files for reading. A stream can be opened again only if
// replay was set the first time, which costs a temporary copy of it.
func (files *Files) sources(ctx context.Context, replay bool) []input.Source {
	sources := make([]input.Source, len(files.list))
	for i, f := range files.list {
		sources[i] = input.Source{Name: f.name, Folders: f.folders, Open: func() (io.ReadCloser, error) { return f.open(ctx, replay) }}
	}
	return sources
}

func (f *file) open(ctx context.Context, replay bool) (io.ReadCloser, error) {
	f.read.Store(0)
	if f.store != nil {
		opened, err := f.store.Open(ctx, f.path)
		if err != nil {
			return nil, err
		}
		return regular{io.NewSectionReader(counted{object{ctx, opened}, &f.read}, 0, opened.Size()), opened}, nil
	}
	if f.size > 0 {
		opened, err := os.Open(f.path)
		if err != nil {
			return nil, err
		}
		return regular{io.NewSectionReader(counted{opened, &f.read}, 0, f.size), opened}, nil
	}
	// A stream is opened once. Later opens start over from its copy, if it has one.
	if f.pipe == nil {
		f.pipe = interruptible(ctx, f.path)
		if replay {
			f.spool = unpack.NewSpool(f.pipe)
		}
	}
	var r io.Reader = f.pipe
	if f.spool != nil {
		r = f.spool.Reader()
	}
	return io.NopCloser(io.TeeReader(r, counted{count: &f.read})), nil
}

// interruptible reads a stream, and lets ctx end the wait for a silent or absent sender.
func interruptible(ctx context.Context, path string) *io.PipeReader {
	out, in := io.Pipe()
	stop := context.AfterFunc(ctx, func() { in.CloseWithError(context.Cause(ctx)) })
	go func() {
		defer stop()
		in.CloseWithError(copyStream(in, path))
	}()
	return out
}

func copyStream(to io.Writer, path string) (err error) {
	stream := os.Stdin
	if path != "" {
		stream, err = os.Open(path)
		if err != nil {
			return err
		}
		defer stream.Close()
	}
	_, err = io.Copy(to, stream)
	return err
}

// object is a store's file as an io.ReaderAt, for reads that lie within it.
type object struct {
	ctx  context.Context
	file storage.File
}

func (o object) ReadAt(p []byte, off int64) (int, error) {
	if err := o.file.ReadAt(o.ctx, p, off); err != nil {
		return 0, err
	}
	return len(p), nil
}

type regular struct {
	*io.SectionReader
	io.Closer
}

// counted adds up the bytes that are read through it or written to it.
type counted struct {
	r     io.ReaderAt
	count *atomic.Int64
}

func (c counted) ReadAt(p []byte, off int64) (int, error) {
	n, err := c.r.ReadAt(p, off)
	c.count.Add(int64(n))
	if n < len(p) && errors.Is(err, io.EOF) {
		err = errors.New("the file shrank while it was read")
	}
	return n, err
}

func (c counted) Write(p []byte) (int, error) {
	c.count.Add(int64(len(p)))
	return len(p), nil
}
