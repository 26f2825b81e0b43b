package binlog

import (
	"errors"
	"fmt"
	"strings"

	"github.com/cowseg/cowseg/segment"
)

// ErrNoBeforeImages means that a file of a mode other than [Full] was given to [Net].
var ErrNoBeforeImages = errors.New("the binlog has no before images")

// FileError tells which change file could not be read. If the file is damaged,
// it matches segment.ErrCorrupt.
type FileError struct {
	Name string
	Err  error
}

func (e *FileError) Error() string {
	text := e.Err.Error()
	if strings.Contains(text, e.Name) {
		return text
	}
	return e.Name + ": " + text
}

// Unwrap returns the cause.
func (e *FileError) Unwrap() error { return e.Err }

// damage says why a file whose checksums hold is not the change file that it should be.
type damage string

func damaged(format string, args ...any) error { return damage(fmt.Sprintf(format, args...)) }

func (d damage) Error() string { return "the file is corrupt: " + string(d) }

func (d damage) Is(target error) bool { return target == segment.ErrCorrupt }
