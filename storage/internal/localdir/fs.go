package localdir

import (
	"fmt"
	"io"
	"time"
)

// FS is every system call that a Dir makes. OS is the real one; the crash
// simulator is another. Paths are the operating system's.
type FS interface {
	// Create makes a file for writing, and fails if the path exists.
	Create(path string) (WriteHandle, error)
	Open(path string) (ReadHandle, error)
	Mkdir(path string) error
	Link(oldPath, newPath string) error
	Rename(oldPath, newPath string) error
	// Remove unlinks a file.
	Remove(path string) error
	// SyncDir makes a folder's entries durable, but not what they name.
	SyncDir(path string) error
	// ReadDir returns a folder's entries, in any order, without a stat of each.
	ReadDir(path string) ([]Entry, error)
	Stat(path string) (Stat, error)
}

// WriteHandle is a new file, open for appending.
type WriteHandle interface {
	io.WriteCloser
	// Sync makes the file's bytes durable, but not its name. It may run beside Write and WriteBack,
	// and need not cover what is written meanwhile.
	Sync() error
	// WriteBack hints that a range may go to the disk now. It promises nothing.
	WriteBack(off, n int64)
	Stat() (Stat, error)
}

// ReadHandle is a file open for reading.
type ReadHandle interface {
	io.ReaderAt
	io.Closer
	Stat() (Stat, error)
}

// Entry is one name in a folder.
type Entry struct {
	Name  string
	IsDir bool
}

// Stat describes a file or a folder.
type Stat struct {
	Size    int64
	ModTime time.Time
	Regular bool
	Shared  bool   // it has more than one hard link
	Inode   uint64 // 0 if unknown
}

func (st Stat) tag() string {
	return fmt.Sprintf("%x-%x-%x", st.Inode, st.ModTime.UnixNano(), st.Size)
}
