package storage

import (
	"errors"
	"syscall"
)

// ErrTransient marks a fault that may pass, such as a dropped connection or a
// server that asks for a pause. A store wraps it; callers ask IsTransient.
var ErrTransient = errors.New("temporary storage fault")

// IsTransient reports whether the call that failed with err may succeed if it
// is repeated later. A missing file, a refused permission, a full or failing
// disk and the end of the caller's own context are not transient.
func IsTransient(err error) bool {
	if errors.Is(err, ErrTransient) {
		return true
	}
	errno, ok := errors.AsType[syscall.Errno](err)
	if !ok {
		return false
	}
	switch errno {
	case syscall.EAGAIN, syscall.EBUSY, syscall.EINTR, syscall.EMFILE, syscall.ENFILE,
		syscall.ENOMEM, syscall.ESTALE, syscall.ETIMEDOUT:
		return true
	}
	return false
}
