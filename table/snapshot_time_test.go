package table_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/cowseg/cowseg/storage"
	"github.com/cowseg/cowseg/table"
)

func TestAMomentGivesTheLastVersionCommittedByThen(t *testing.T) {
	f := newFixture(t, keyed(t, "k int64, v string"))
	created := f.clock.now()
	var times []time.Time // of versions 1 to 6
	for _, row := range numbered("%d,v", 0, 6, 1) {
		f.clock.advance(time.Minute)
		times = append(times, f.load(row).Time)
	}
	versionAt := func(moment time.Time) (int64, error) {
		s, err := f.SnapshotAsOf(t.Context(), moment)
		if err != nil {
			return 0, err
		}
		defer s.Close()
		return s.Version(), nil
	}
	for i, committed := range times {
		require.EqualValues(t, i+1, must(versionAt(committed)))
		require.EqualValues(t, i, must(versionAt(committed.Add(-time.Microsecond))))
	}
	require.EqualValues(t, 6, must(versionAt(created.AddDate(100, 0, 0))))
	_, err := versionAt(created.Add(-time.Second))
	require.ErrorContains(t, err, "did not exist yet")

	// A lost commit is reported, and its moment is not given to the version before it.
	const third = "_delta_log/00000000000000000003.json"
	lost := must(storage.ReadFile(t.Context(), f.store, third))
	require.NoError(t, f.store.Remove(t.Context(), third))
	_, err = versionAt(times[2])
	require.Error(t, err)
	require.NoError(t, f.store.Put(t.Context(), third, lost))

	f.vacuum(90 * time.Second)
	require.EqualValues(t, 4, must(versionAt(times[3])))
	_, err = versionAt(times[2])
	require.ErrorIs(t, err, table.ErrExpired)
}
