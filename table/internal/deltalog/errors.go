package deltalog

import (
	"errors"
	"fmt"
)

var (
	// ErrNoTable means that the store holds no log.
	ErrNoTable = errors.New("no table here")
	// ErrReplaced means that the log no longer holds a commit that was read from it.
	ErrReplaced = errors.New("the table was deleted or replaced since it was opened")
	// ErrConflict means that another commit has taken the version.
	ErrConflict = errors.New("another commit came first")
	// ErrUnknownOutcome means that the store did not say whether it took a commit.
	ErrUnknownOutcome = errors.New("the outcome of the commit is unknown")
	// ErrExpired means that vacuum has given up the version.
	ErrExpired = errors.New("expired")
	// ErrCorrupt matches every *CorruptionError.
	ErrCorrupt = errors.New("the table's log is corrupt")
)

// CorruptionError reports a file of the log, or a deletion vector, that is
// missing, damaged or at odds with the rest.
type CorruptionError struct {
	File string
	Err  error
}

// Corruption returns the *CorruptionError of a file, with a formatted reason.
func Corruption(file, format string, args ...any) error {
	return &CorruptionError{File: file, Err: fmt.Errorf(format, args...)}
}

func (e *CorruptionError) Error() string { return fmt.Sprintf("%v: %s: %v", ErrCorrupt, e.File, e.Err) }

func (e *CorruptionError) Unwrap() []error { return []error{ErrCorrupt, e.Err} }
