package localdir

import (
	"bufio"
	"context"
	"errors"
	"io/fs"
	"path/filepath"
	"sync"
)

// bufferSize lets a small file reach the kernel in one write.
const bufferSize = 64 << 10

var buffers = sync.Pool{New: func() any { return bufio.NewWriterSize(nil, bufferSize) }}

// Writer is a storage.Writer. It writes under the final name: nothing refers
// to a file before it is finished, so a rename would buy nothing.
type Writer struct {
	ctx     context.Context
	fs      FS
	path    string
	name    newName
	out     eagerFile
	buf     *bufio.Writer // nil once the file is closed
	settled bool          // finished or removed
	stat    Stat          // set by Finish
}

// Create keeps the contract of storage.Files.Create.
func (d *Dir) Create(ctx context.Context, name string) (*Writer, error) {
	path, err := d.locate(name)
	if err != nil {
		return nil, err
	}
	f, err := d.create(path)
	if err != nil {
		return nil, err
	}
	w := &Writer{ctx: ctx, fs: d.fs, path: path, out: eagerFile{f: f}, buf: buffers.Get().(*bufio.Writer)}
	w.name = d.noteName(filepath.Dir(path))
	w.buf.Reset(&w.out)
	return w, nil
}

// Write appends p.
func (w *Writer) Write(p []byte) (int, error) {
	if w.buf == nil {
		return 0, &fs.PathError{Op: "write", Path: w.path, Err: fs.ErrClosed}
	}
	if err := w.ctx.Err(); err != nil {
		return 0, err
	}
	return w.buf.Write(p)
}

// Finish syncs the file, and its folder unless another file's Finish has done that for both.
func (w *Writer) Finish() error {
	if w.buf == nil {
		return &fs.PathError{Op: "finish", Path: w.path, Err: fs.ErrClosed}
	}
	err := w.ctx.Err()
	if err == nil {
		err = w.buf.Flush() // also reports an earlier write's failure
	}
	if err == nil {
		err = w.out.Sync()
	}
	if err == nil {
		w.stat, err = w.out.f.Stat()
	}
	if err = errors.Join(err, w.close()); err == nil {
		err = w.name.sync(w.fs)
	}
	w.settled = err == nil
	return err
}

// Tag implements storage.Tagged.
func (w *Writer) Tag() string { return w.stat.tag() }

// Abort removes the file unless it was finished.
func (w *Writer) Abort() error {
	if w.settled {
		return nil
	}
	if w.buf != nil {
		_ = w.close() // its bytes no longer matter
	}
	if err := w.fs.Remove(w.path); err != nil && !absent(err) {
		return err
	}
	w.settled = true
	return nil
}

func (w *Writer) close() error {
	w.buf.Reset(nil)
	buffers.Put(w.buf)
	w.buf = nil
	return w.out.Close()
}
