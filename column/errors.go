package column

import (
	"errors"
	"fmt"
)

// ErrLimit matches every [*LimitError].
var ErrLimit = errors.New("limit exceeded")

// LimitError reports that something is larger than cowseg allows.
type LimitError struct {
	Limit    string // what is bounded, such as "bytes in a key"
	Max, Got int64
	Remedy   string // how to raise the limit or stay under it; may be empty
}

func (e *LimitError) Error() string {
	msg := fmt.Sprintf("%d %s is over the limit of %d", e.Got, e.Limit, e.Max)
	if e.Remedy != "" {
		msg += "; " + e.Remedy
	}
	return msg
}

// Is reports whether target is [ErrLimit].
func (e *LimitError) Is(target error) bool { return target == ErrLimit }

// ValueError reports a bad row: a value that its column cannot hold.
type ValueError struct {
	Column string // empty if the column has no name yet
	Row    int    // from 0, in the column or block that was passed
	Err    error  // the reason
}

func (e *ValueError) Error() string {
	if e.Column == "" {
		return fmt.Sprintf("row %d: %v", e.Row, e.Err)
	}
	return fmt.Sprintf("row %d, column %q: %v", e.Row, e.Column, e.Err)
}

// Unwrap returns the reason.
func (e *ValueError) Unwrap() error { return e.Err }
