package flush_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/cowseg/cowseg/block"
	"github.com/cowseg/cowseg/column"
	"github.com/cowseg/cowseg/flush"
	"github.com/cowseg/cowseg/internal/test/testkit"
	"github.com/cowseg/cowseg/storage"
)

func TestARebaseFollowsADropButNotANameThatComesBack(t *testing.T) {
	testkit.NoLeaks(t)
	pool := flush.NewPool(flush.PoolOptions{})
	defer pool.Close()
	first := testkit.Schema(t, "k int32, a string, b string", "k")
	w := must(pool.NewWriter(flush.Options{Schema: first, Store: storage.NewMemory()}))
	defer w.Close()
	require.NoError(t, w.Write(t.Context(), testkit.Block(t, first, testkit.TextRow(t, first, "1", "x", "y")).View()))
	must(w.Finish(t.Context()))
	rebase := func(s *block.Schema) error {
		_, err := w.Rebase(t.Context(), flush.NewHistory(nil, s, nil, column.Value{}))
		return err
	}

	dropped := must(first.Drop("b"))
	require.NoError(t, rebase(dropped))
	for reason, s := range map[string]*block.Schema{
		"given to another": must(dropped.Add(block.Field{Name: "B", Type: column.String.Type(), Nullable: true})),
		"renamed":          must(dropped.Rename("a", "c")),
		"int32 to int64":   must(dropped.Widen("k", column.Int64.Type())),
		"differ by more":   first,
	} {
		err := rebase(s)
		require.ErrorIs(t, err, flush.ErrConflict)
		require.ErrorContains(t, err, reason)
	}
}
