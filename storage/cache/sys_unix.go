//go:build linux || darwin || freebsd

package cache

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

func tryLock(f *os.File) error {
	err := unix.Flock(int(f.Fd()), unix.LOCK_EX|unix.LOCK_NB)
	if errors.Is(err, unix.EWOULDBLOCK) {
		return ErrBusy
	}
	return err
}

func spaceOf(dir string) (diskSpace, error) {
	var st unix.Statfs_t
	if err := unix.Statfs(dir, &st); err != nil {
		return diskSpace{}, err
	}
	return diskSpace{
		free: widen(st.Bavail) * widen(st.Bsize), total: widen(st.Blocks) * widen(st.Bsize),
		freeInodes: widen(st.Ffree), inodes: widen(st.Files),
	}, nil
}

// widen evens out Statfs_t, whose field types differ between systems.
func widen[T int32 | uint32 | int64 | uint64](n T) int64 { return int64(n) }
