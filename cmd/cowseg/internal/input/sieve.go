package input

import (
	"cmp"
	"errors"
	"slices"

	"github.com/cowseg/cowseg/binlog"
	"github.com/cowseg/cowseg/block"
	"github.com/cowseg/cowseg/cmd/cowseg/internal/input/convert"
	"github.com/cowseg/cowseg/cmd/cowseg/internal/input/record"
	"github.com/cowseg/cowseg/column"
	"github.com/cowseg/cowseg/internal/limits"
)

// sieve makes a block of those rows of a piece that the table can store.
type sieve struct {
	file    *File
	rows    int
	columns []*column.Column
	deletes []bool
	absent  map[string][]bool // see Batch.Absent
	ops     []binlog.Op       // of each row, if they are records of change
	bad     []*Error          // for each row its first fault; nil until there is one
	widen   bool              // a value does not fit the types that the sample gave
}

func (f *File) newSieve(rows int) *sieve { return &sieve{file: f, rows: rows} }

func (s *sieve) release() {
	for _, c := range s.columns {
		c.Release()
	}
}

func (s *sieve) reject(name string, p convert.Problem) {
	if s.bad == nil {
		s.bad = make([]*Error, s.rows)
	}
	if s.bad[p.Row] == nil && !s.isBeforeImage(p.Row) {
		s.bad[p.Row] = s.file.reject(name, p)
	}
}

// converter makes the column of a target.
type converter func(t *target) (*column.Column, []convert.Problem, error)

// run converts each target, and can be called once.
func (s *sieve) run(converter converter) piece {
	defer s.release()
	b := s.file.binding
	if b.schema == nil {
		return piece{} // only the syntax is being checked
	}
	stored := b.schema.Len()
	if stored < len(b.targets) { // the delete column goes first, since it says which values matter
		if err := s.add(b.targets[stored], converter); err != nil {
			return piece{err: err}
		}
		s.readMarks(s.columns[0].View())
		s.release()
		s.columns = nil
	}
	for _, t := range b.targets[:stored] {
		if err := s.add(t, converter); err != nil {
			return piece{err: err}
		}
	}
	s.checkKeySize()
	return s.finish()
}

// readMarks finds the deletes in the values of the delete column.
func (s *sieve) readMarks(marks column.View) {
	s.deletes = make([]bool, s.rows)
	if s.file.opts.Changes {
		s.readOps(marks)
		return
	}
	for row := range s.deletes {
		s.deletes[row] = !marks.IsNull(row) && marks.Bool(row)
	}
}

// noteAbsent marks the partial rows that lack t. One that lacks its key is left to be rejected.
func (s *sieve) noteAbsent(t *target, cells []record.Cell) {
	isAbsent := func(c record.Cell) bool { return c.Kind() == record.Absent }
	if t.key || t.marksDeletes || t.folder != nil || !slices.ContainsFunc(cells, isAbsent) {
		return
	}
	marks := make([]bool, len(cells))
	for row, c := range cells {
		marks[row] = isAbsent(c)
	}
	if s.absent == nil {
		s.absent = make(map[string][]bool)
	}
	s.absent[t.Name] = marks
}

// matters reports whether a row needs its value of t. A delete needs few.
func (s *sieve) matters(t *target, row int) bool {
	if marks := s.absent[t.Name]; marks != nil && marks[row] || s.isBeforeImage(row) {
		return false
	}
	return s.deletes == nil || t.forDelete || !s.deletes[row]
}

// forgives reports whether a bad value of t becomes NULL, and does not reject its row.
func (s *sieve) forgives(t *target) bool { return s.file.opts.Lenient && t.Nullable && !t.forDelete }

// add converts a target's column, and rejects the rows whose values it cannot store.
func (s *sieve) add(t *target, converter converter) error {
	f := s.file
	if t.folder != nil {
		converter = s.withFolder(converter)
	}
	c, problems, err := converter(t)
	if err != nil {
		e := f.errorf("", "%w", err)
		e.Column = t.Name
		return e
	}
	s.columns = append(s.columns, c)
	var nulled []int // rows whose value gives way to NULL
	for _, p := range problems {
		if s.forgives(t) && !errors.Is(p.Err, errAbsentKey) {
			nulled = append(nulled, p.Row)
		} else if s.matters(t, p.Row) && !s.widen {
			// The rest of the file may give another type, or settle an ambiguous spelling.
			s.widen = f.binding.sampled && (t.plan.Inferred || !f.reject(t.Name, p).rejectable)
			s.reject(t.Name, p)
		}
	}
	if s.widen {
		return ErrWiden
	}
	invalid := s.rejectInvalid(t, c.View())
	s.rejectNulls(t, c.View())
	if s.deletes != nil || s.forgives(t) { // a row that is kept must not carry an invalid value
		nulled = append(nulled, invalid...)
	}
	if len(nulled) > 0 {
		m := c.Mutate()
		for _, row := range nulled {
			m.Edit().SetNull(row)
		}
		s.columns[len(s.columns)-1], err = m.Freeze()
	}
	return err
}

// rejectInvalid returns the rows whose values v's type does not allow, such as broken UTF-8.
func (s *sieve) rejectInvalid(t *target, v column.View) (invalid []int) {
	if v.Validate() == nil {
		return nil
	}
	for row := range s.rows {
		if bad, ok := errors.AsType[*column.ValueError](v.Slice(row, row+1).Validate()); ok {
			invalid = append(invalid, row)
			if s.matters(t, row) && !s.forgives(t) {
				s.reject(t.Name, convert.Problem{Row: row, Value: convert.Show(v, row), Err: bad.Err})
			}
		}
	}
	return invalid
}

var errNullKey = errors.New("the key is missing or NULL")

func (s *sieve) rejectNulls(t *target, v column.View) {
	if t.Nullable || v.NullCount() == 0 {
		return
	}
	reason := block.ErrNull
	if t.key {
		reason = errNullKey
	}
	for row := range s.rows {
		if v.IsNull(row) && s.matters(t, row) {
			s.reject(t.Name, convert.Problem{Row: row, Err: reason})
		}
	}
}

// checkKeySize rejects the rows whose key is too long, naming its first column of varying size.
func (s *sieve) checkKeySize() {
	var first string
	var fixed int
	var varying [][]int32
	for i, c := range s.columns {
		switch t := s.file.binding.targets[i]; {
		case !t.key:
		case t.Type.Kind() == column.String || t.Type.Kind() == column.Binary:
			varying = append(varying, c.View().UnsafeOffsets())
			first = cmp.Or(first, t.Name)
		default:
			fixed += max(1, t.Type.Width())
		}
	}
	for row := 0; row < s.rows && len(varying) > 0; row++ {
		size := fixed
		for _, offsets := range varying {
			size += int(offsets[row+1] - offsets[row])
		}
		if size > limits.KeyBytes {
			value := convert.Show(s.columns[s.file.binding.schema.Index(first)].View(), row)
			s.reject(first, convert.Problem{Row: row, Value: value, Err: &column.LimitError{Limit: "bytes in a key", Max: limits.KeyBytes, Got: int64(size)}})
		}
	}
}

// finish makes the block, without the rejected rows and the before images.
func (s *sieve) finish() (p piece) {
	p.deletes = s.deletes
	p.absent = s.absent
	p.ops = s.ops
	if s.bad != nil || s.hasBeforeImages() {
		keep := make([]bool, s.rows)
		for row := range keep {
			keep[row] = !s.isBeforeImage(row)
		}
		for row, e := range s.bad {
			if e != nil {
				keep[row] = false
				e.Line = int64(row)
				p.rejects = append(p.rejects, e)
			}
		}
		p.deletes = kept(p.deletes, keep)
		for name, marks := range p.absent {
			p.absent[name] = kept(marks, keep)
		}
		for i, c := range s.columns {
			s.columns[i], p.err = column.Filter(c.View(), keep)
			c.Release()
			if p.err != nil {
				return p
			}
		}
	}
	p.rows, p.err = block.Of(s.file.binding.schema, s.columns...)
	return p
}

// kept returns the values of the rows that are kept, in the memory of values. Nil stays nil.
func kept[T any](values []T, keep []bool) []T {
	out := values[:0]
	for row, v := range values {
		if keep[row] {
			out = append(out, v)
		}
	}
	return out
}
