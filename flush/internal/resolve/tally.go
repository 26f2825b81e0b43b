package resolve

// A Tally adds up outcomes. It is plain data, and the zero value is empty.
type Tally struct {
	Keys   [Deleted + 1]int64    // by Effect
	Stale  int64                 // rows
	Same   int64                 // keys; see Outcome.Same
	Hidden map[string]*NumberSet // the old rows, by segment
}

func (t *Tally) hiddenIn(segment string) *NumberSet {
	rows := t.Hidden[segment]
	if rows == nil {
		if t.Hidden == nil {
			t.Hidden = make(map[string]*NumberSet)
		}
		rows = new(NumberSet)
		t.Hidden[segment] = rows
	}
	return rows
}

// Add counts the outcome of one more key.
func (t *Tally) Add(o *Outcome) {
	t.Keys[o.Effect]++
	t.Stale += int64(o.Stale)
	if o.Same {
		t.Same++
	}
	if o.Effect.HidesRow() {
		t.hiddenIn(o.Old.Segment).Add(o.Old.Row)
	}
}

// Merge counts the keys of other too, none of which t has counted.
func (t *Tally) Merge(other *Tally) {
	for effect, keys := range other.Keys {
		t.Keys[effect] += keys
	}
	t.Stale += other.Stale
	t.Same += other.Same
	for segment, rows := range other.Hidden {
		t.hiddenIn(segment).AddAll(*rows)
	}
}
