package resolve

import "github.com/cowseg/cowseg/memtable"

// An Intent is what one run did for one key, and why.
type Intent struct {
	Outcome
	// Parked means that the key's last row was not written to the segment but kept aside. Of
	// partial rows, it means that all which set a column were, since the segment lacks some value.
	Parked bool
	// Steps are those of one memtable. The intent of a repair has none of its own.
	Steps []memtable.Step
	// Winner says, in the intent of a repair, which of the key's intents gave the row.
	Winner int
}

// PlainInsert is the intent of one write, with no sequence value, to a new key. Most
// intents of a large load are this one. It must not be changed.
var PlainInsert = Intent{Outcome: Outcome{Effect: Inserted}, Steps: []memtable.Step{{Rows: 1}}}

func (in *Intent) isPlain() bool {
	return in.Effect == Inserted && len(in.Sequence) == 0 && IsOneWrite(in.Steps)
}

// IsOneWrite reports whether steps are those of [PlainInsert].
func IsOneWrite(steps []memtable.Step) bool {
	if len(steps) != 1 {
		return false
	}
	step := &steps[0]
	return !step.Delete && step.Rows == 1 && step.Stale == 0 && len(step.Sequence) == 0 && step.Columns.IsEmpty()
}

// Intend resolves the steps that one memtable has for a key. The intent keeps steps.
//
// A row that is stale or refused is parked, because another memtable or commit may yet let
// it apply. Without a key none could, so there a refusal is the error.
func (r *Rules) Intend(stored *Stored, steps []memtable.Step) (Intent, error) {
	key := r.Begin(stored)
	for i := range steps {
		if _, err := key.Take(&steps[i]); err != nil {
			return Intent{}, err
		}
	}
	o := key.Outcome()
	if o.Refused {
		if !r.Keyed {
			return Intent{}, r.Refusal(&o)
		}
		o = Outcome{Refused: true}
	}
	if r.PartialRows {
		return Intent{Outcome: o, Steps: steps, Parked: losesValues(&o, steps)}, nil
	}
	endsInRow := !steps[len(steps)-1].Delete
	return Intent{Outcome: o, Steps: steps, Parked: endsInRow && !o.Effect.WritesRow()}, nil
}

// Skip turns an update into no change, since its row is the same as the old one. That row is
// parked, because another memtable or commit may yet make it differ.
func (in *Intent) Skip() {
	in.Outcome = Outcome{Same: true, Old: in.Old, Stale: in.Stale}
	in.Parked = len(in.Steps) > 0
}

// InsertsPlainly reports whether one write to a key that is not stored always gives
// [PlainInsert], at no cost.
func (r *Rules) InsertsPlainly() bool {
	in, err := r.Intend(nil, PlainInsert.Steps)
	return err == nil && in.isPlain() && !r.Partial && !r.CarriesSequence
}
