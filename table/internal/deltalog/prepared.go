package deltalog

import (
	"encoding/binary"
	"path"
	"slices"
	"strings"

	"github.com/google/uuid"
)

// Prepared is a prepared load. The commit that prepares it has it in its Info, and so has
// the one that commits or aborts it.
type Prepared struct {
	ID       int64  `json:"id"`
	Label    string `json:"label,omitempty"`
	Deadline int64  `json:"deadline"` // Unix milliseconds
	Rows     int64  `json:"rows"`
	Stale    int64  `json:"stale,omitempty"`
	Linked   bool   `json:"linked,omitempty"`  // its binlog is, whatever the table's has become
	Replace  bool   `json:"replace,omitempty"` // its commit is to delete all other rows
	Token    string `json:"token"`             // the file that holds its state
}

// The operations of the commits that make a load pending, and that give it up.
const (
	OperationPrepare = "prepare"
	OperationAbort   = "abort"
)

// PreparedID returns the ID of a prepared load, from the random bits of its own.
func PreparedID(load uuid.UUID) int64 {
	const exactInJSON = 1<<53 - 1
	return int64(binary.BigEndian.Uint64(load[8:])%exactInJSON) + 1
}

// Owns reports whether the load wrote a file, which StartTime knows to be a table's. Each
// name begins with the id of its writer, as that of the token does.
func (p Prepared) Owns(name string) bool {
	token := path.Base(p.Token)
	return len(token) > idLength && strings.HasPrefix(path.Base(name), token[:idLength])
}

// PendingAt returns the pending loads whose deadline is after a time, in Unix milliseconds.
func (s *State) PendingAt(time int64) []Prepared {
	return slices.DeleteFunc(slices.Clone(s.Pending), func(p Prepared) bool { return p.Deadline <= time })
}

// pendingAfter returns the loads that are pending once c follows s. Any commit aborts those
// whose deadline it has reached, so all handles agree on that whatever their clocks say.
func (s *State) pendingAfter(c *Commit) []Prepared {
	pending := s.PendingAt(c.Timestamp)
	if c.Operation == OperationPrepare {
		return append(pending, c.Prepared)
	}
	return slices.DeleteFunc(pending, func(p Prepared) bool { return p.ID == c.Prepared.ID })
}
