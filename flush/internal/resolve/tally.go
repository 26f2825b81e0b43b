package resolve

// A Tally adds up outcomes. It is plain data, and the zero value is empty.
type Tally struct {
	Keys   [Deleted + 1]int64 // by Effect
	Stale  int64              // rows
	Same   int64              // keys; see Outcome.Same
	Hidden RowsBySegment      // the old rows
	Kept   RowsBySegment      `json:",omitempty"` // the rows of the keys that are the same
}

// RowsBySegment is a growing set of stored rows. The zero value is empty.
type RowsBySegment map[string]*NumberSet

func (s *RowsBySegment) in(segment string) *NumberSet {
	rows := (*s)[segment]
	if rows == nil {
		if *s == nil {
			*s = make(RowsBySegment)
		}
		rows = new(NumberSet)
		(*s)[segment] = rows
	}
	return rows
}

func (s *RowsBySegment) addAll(other RowsBySegment) {
	for segment, rows := range other {
		s.in(segment).AddAll(*rows)
	}
}

// Add counts the outcome of one more key.
func (t *Tally) Add(o *Outcome) {
	t.Keys[o.Effect]++
	t.Stale += int64(o.Stale)
	if o.Same {
		t.Same++
		t.Kept.in(o.Old.Segment).Add(o.Old.Row)
	}
	if o.Effect.HidesRow() {
		t.Hidden.in(o.Old.Segment).Add(o.Old.Row)
	}
}

// Merge counts the keys of other too, none of which t has counted.
func (t *Tally) Merge(other *Tally) {
	for effect, keys := range other.Keys {
		t.Keys[effect] += keys
	}
	t.Stale += other.Stale
	t.Same += other.Same
	t.Hidden.addAll(other.Hidden)
	t.Kept.addAll(other.Kept)
}
