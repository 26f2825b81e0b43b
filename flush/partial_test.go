package flush_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/cowseg/cowseg/binlog"
	"github.com/cowseg/cowseg/block"
	"github.com/cowseg/cowseg/column"
	"github.com/cowseg/cowseg/flush"
	"github.com/cowseg/cowseg/internal/test/testkit"
)

// applyPartial is apply for rows in which _ stands for an absent value.
func (l *load) applyPartial(texts ...string) error {
	t := l.rig.t
	schema := binlog.FileSchema(l.schema, binlog.After) // in which all but the key may be NULL
	var rows []testkit.Row
	var deletes []bool
	absent := make(map[string][]bool)
	for _, text := range texts {
		text, isDelete := strings.CutPrefix(text, "-")
		for i, value := range strings.Split(text, ",") {
			name := schema.Field(i).Name
			absent[name] = append(absent[name], value == "_")
		}
		rows = append(rows, testkit.TextRow(t, schema, strings.Split(strings.ReplaceAll(text, "_", "NULL"), ",")...))
		deletes = append(deletes, isDelete)
	}
	return l.ApplyPartial(t.Context(), testkit.Block(t, schema, rows...).View(), deletes, absent)
}

func (r *rig) beginPartial(o flush.Options, texts ...string) *load {
	o.PartialRows = true
	l := r.begin(o)
	require.NoError(r.t, l.applyPartial(texts...))
	return l
}

// inOneOrManyMemtables runs a test with the rows of a load folded, and with each in a run of its own.
func inOneOrManyMemtables(t *testing.T, fields string, test func(*testing.T, *rig, flush.Options)) {
	for _, size := range []int64{0, 1} {
		t.Run(fmt.Sprint(size), func(t *testing.T) {
			test(t, newRig(t, fields, flush.PoolOptions{}), flush.Options{MemtableSize: size})
		})
	}
}

func TestAnAbsentColumnKeepsTheValueThatItHasAtTheCommit(t *testing.T) {
	inOneOrManyMemtables(t, "k int64, a string, b string default 'd'", func(t *testing.T, r *rig, o flush.Options) {
		r.load("1,a,b", "2,a,b", "3,a,b", "4,a,b")
		l := r.beginPartial(o, "1,x,_", "2,_,NULL", "-3,_,_", "3,x,_", "4,x,_", "5,_,y", "5,x,_")
		l.finish()
		r.load("1,other,other", "-4,NULL,NULL")
		res := l.commit()
		require.Equal(t, []string{"1,x,other", "2,a,NULL", "3,x,d", "4,x,d", "5,x,y"}, r.rows())
		require.Subset(t, r.records(res), []string{"update_preimage 1,other,other", "update_postimage 1,x,other"})
	})
}

func TestARebaseFindsTheValuesThatAnotherPartialRowHadOverwritten(t *testing.T) {
	inOneOrManyMemtables(t, "k int64, s int64, a string, b string", func(t *testing.T, r *rig, o flush.Options) {
		r.load("1,1,old,old", "2,1,old,old")
		l := r.beginPartial(o, "1,_,always,_", "1,5,five,five", "2,3,three,three", "2,9,nine,_")
		l.finish()
		r.load("1,7,new,new", "2,7,new,new")
		require.EqualValues(t, 2, l.commit().Stale)
		require.Equal(t, []string{"1,7,always,new", "2,9,nine,new"}, r.rows())
	})
}

func TestANewKeyIsJudgedOnAllItsPartialRows(t *testing.T) {
	inOneOrManyMemtables(t, "k int64, a string not null, b string not null", func(t *testing.T, r *rig, o flush.Options) {
		r.beginPartial(o, "1,a,_", "1,_,b").commit()
		l := r.beginPartial(o, "1,x,_", "2,x,_")
		_, err := l.Finish(t.Context())
		require.ErrorIs(t, err, flush.ErrIncomplete)
		require.ErrorContains(t, err, `key k = "2": a new row needs a value for column "b"`)

		r.load("2,other,other")
		res, err := l.Rebase(t.Context(), r.history())
		require.NoError(t, err)
		r.publish(res)
		require.Equal(t, []string{"1,x,b", "2,x,other"}, r.rows())
	})
}

func TestPartialRowsArePreparedOnlyIfEachCouldMakeARow(t *testing.T) {
	for row, lacks := range map[string]string{"1,1,a,_": "", "-1,_,_,_": "", "1,1,_,b": "a", "1,_,a,b": "s"} {
		r := newRig(t, "k int64, s int64 not null, a string not null, b string", flush.PoolOptions{})
		r.load("1,1,a,b")
		_, err := r.beginPartial(flush.Options{}, "2,1,a,b", row).Prepare(t.Context())
		if lacks == "" {
			require.NoError(t, err, row)
			continue
		}
		require.ErrorIs(t, err, flush.ErrNotPreparable, row)
		require.ErrorContains(t, err, `column "`+lacks)
	}
}

func TestBadPartialRowsAreRefused(t *testing.T) {
	r := newRig(t, "k int64, v string not null", flush.PoolOptions{})
	partial := flush.Options{PartialRows: true}
	row := testkit.Block(t, r.schema, testkit.TextRow(t, r.schema, "1", "a")).View()
	for want, absent := range map[string]map[string][]bool{
		"needs its whole key":    {"k": {true}},
		"2 marks of absence":     {"v": {true, true}},
		`there is no column "x"`: {"x": {true}},
	} {
		require.ErrorContains(t, r.begin(partial).ApplyPartial(t.Context(), row, nil, absent), want)
	}
	noKey := testkit.Schema(t, "v string")
	require.ErrorContains(t, r.begin(partial).Write(t.Context(), testkit.Block(t, noKey, testkit.TextRow(t, noKey, "a")).View()), "in the key")
	require.ErrorIs(t, r.begin(partial).applyPartial("1,NULL"), block.ErrNull)
	require.ErrorContains(t, r.begin(flush.Options{}).applyPartial("1,_"), "PartialRows")
	require.ErrorContains(t, r.begin(flush.Options{PartialRows: true, Sorted: true}).applyPartial("2,_", "1,_"), "declared sorted")
	_, err := r.pool.NewWriter(flush.Options{Schema: noKey, Store: r.store, PartialRows: true})
	require.ErrorContains(t, err, "only a table with a key")
}

// A few bytes of input can inherit far more than the budget.
func TestInheritedValuesAreFetchedWithinTheBudget(t *testing.T) {
	const rows, budget = 4000, 1 << 20
	r := newRig(t, bulkFields, flush.PoolOptions{Budget: flush.Limit(budget)})
	first := r.begin(flush.Options{})
	for from := 0; from < rows; from += 100 {
		require.NoError(t, first.Write(t.Context(), r.bulk(from, 100)))
	}
	first.commit()
	want := r.rows()

	keys := block.New(testkit.Schema(t, "k int64"))
	for k := range int64(rows) {
		column.AppendValues(keys.Edit().Column(0), k)
	}
	b, err := keys.Freeze()
	require.NoError(t, err)
	defer b.Release()
	l := r.begin(flush.Options{PartialRows: true})
	for from := 0; from < rows; from += 1000 {
		require.NoError(t, l.Write(t.Context(), b.View().Slice(from, from+1000)))
	}
	res := l.commit()
	require.True(t, slices.Equal(want, r.rows()))
	for _, s := range res.Segments {
		require.Less(t, 2*s.Rows*1000, int64(budget), "a run holds its old rows and its new ones at once")
	}
}
