package segment

import (
	"encoding/base64"
	"errors"
	"fmt"
	"iter"

	"github.com/RoaringBitmap/roaring/v2"
)

// RowSet is an immutable set of row numbers, such as the deleted rows of a
// segment. The zero value is empty. It is cheap to copy and safe for concurrent use.
type RowSet struct {
	rows *roaring.Bitmap // nil if empty
}

// NewRowSet returns the set of rows, which may repeat and come in any order.
func NewRowSet(rows ...uint32) RowSet { return rowSetOf(roaring.BitmapOf(rows...)) }

// rowSetOf takes ownership of rows.
func rowSetOf(rows *roaring.Bitmap) RowSet {
	if rows.IsEmpty() {
		return RowSet{}
	}
	rows.RunOptimize()
	return RowSet{rows}
}

// Len returns the number of rows.
func (s RowSet) Len() int {
	if s.rows == nil {
		return 0
	}
	return int(s.rows.GetCardinality())
}

// Contains reports whether row is in the set.
func (s RowSet) Contains(row uint32) bool { return s.rows != nil && s.rows.Contains(row) }

// All yields the rows in ascending order.
func (s RowSet) All() iter.Seq[uint32] {
	return func(yield func(uint32) bool) {
		if s.rows != nil {
			s.rows.Iterate(yield)
		}
	}
}

// Union returns the rows that are in s or in other.
func (s RowSet) Union(other RowSet) RowSet {
	switch {
	case s.rows == nil:
		return other
	case other.rows == nil:
		return s
	}
	return rowSetOf(roaring.Or(s.rows, other.rows))
}

// Without returns the rows of s that are not in other.
func (s RowSet) Without(other RowSet) RowSet {
	if s.rows == nil || other.rows == nil {
		return s
	}
	return rowSetOf(roaring.AndNot(s.rows, other.rows))
}

// Equal reports whether the sets hold the same rows.
func (s RowSet) Equal(other RowSet) bool {
	if s.rows == nil || other.rows == nil {
		return s.rows == other.rows
	}
	return s.rows.Equals(other.rows)
}

// MarshalBinary returns the set in the portable 32-bit Roaring format.
func (s RowSet) MarshalBinary() ([]byte, error) {
	if s.rows == nil {
		return roaring.New().ToBytes()
	}
	return s.rows.ToBytes()
}

// UnmarshalBinary replaces s with a copy of the set in data. After an error s
// is unchanged.
func (s *RowSet) UnmarshalBinary(data []byte) error {
	rows, err := parseBitmap(data)
	if err != nil {
		return fmt.Errorf("segment: reading a row set: %w", err)
	}
	*s = rowSetOf(rows)
	return nil
}

// MarshalText returns MarshalBinary in base64, or nothing for the empty set.
func (s RowSet) MarshalText() ([]byte, error) {
	if s.rows == nil {
		return nil, nil
	}
	data, err := s.MarshalBinary()
	return base64.StdEncoding.AppendEncode(nil, data), err
}

// UnmarshalText undoes MarshalText. After an error s is unchanged.
func (s *RowSet) UnmarshalText(text []byte) error {
	if len(text) == 0 {
		*s = RowSet{}
		return nil
	}
	data, err := base64.StdEncoding.AppendDecode(nil, text)
	if err != nil {
		return fmt.Errorf("segment: reading a row set: %w", err)
	}
	return s.UnmarshalBinary(data)
}

// parseBitmap copies a bitmap out of untrusted bytes.
func parseBitmap(data []byte) (*roaring.Bitmap, error) {
	rows := roaring.New()
	n, err := rows.FromUnsafeBytes(append([]byte(nil), data...))
	if err != nil {
		return nil, err
	}
	if n != int64(len(data)) {
		return nil, errors.New("bytes follow the bitmap")
	}
	if err := rows.Validate(); err != nil {
		return nil, err
	}
	// Containers that alias their input are copied on write, and the library
	// marks that on both sides of a set operation, which would be a data race.
	rows.CloneCopyOnWriteContainers()
	return rows, nil
}

// FirstRows returns the set of the row numbers below n, which takes next to no memory.
func FirstRows(n uint32) RowSet {
	rows := roaring.New()
	rows.AddRange(0, uint64(n))
	return rowSetOf(rows)
}

// Nth returns the row that has n rows of the set below it. ok is false if the set is too small.
func (s RowSet) Nth(n uint32) (row uint32, ok bool) {
	if s.rows == nil {
		return 0, false
	}
	row, err := s.rows.Select(n)
	return row, err == nil
}
