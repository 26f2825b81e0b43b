package main

import (
	"io"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/cowseg/cowseg/bench/peer"
)

// scripted is a contender whose rounds take these seconds, and which adds its
// name to turns.
func scripted(name string, peer bool, turns *string, seconds ...time.Duration) *contender {
	return &contender{name: name, peer: peer, run: func(round int) (lap, error) {
		*turns += name
		return lap{elapsed: seconds[round] * time.Second}, nil
	}}
}

func TestAFigureComparesMediansWithTheFastestPeerAndKeepsEachRoundsRatio(t *testing.T) {
	s := &session{ctx: t.Context(), config: config{rounds: 3}}
	var turns string
	ours, slow, fast := scripted("o", false, &turns, 1, 2, 10), scripted("s", true, &turns, 50, 50, 50), scripted("f", true, &turns, 3, 8, 30)
	require.NoError(t, s.race(ours, slow, fast))
	assert.Equal(t, "osfosfosf", turns)

	f := speed{work: 8, atLeast: 4.5}.figure(ours, slow, fast)
	assert.Equal(t, "f", f.Baseline.Name)
	assert.InDelta(t, 4, f.Ours.Value, 1e-9)
	assert.InDelta(t, 1, f.Baseline.Value, 1e-9)
	assert.InDeltaSlice(t, []float64{3, 4, 3}, f.Pairs, 1e-9)
	assert.False(t, f.Met())

	f = milliseconds("", 0.25).figure(ours, fast)
	assert.InDelta(t, 2000, f.Ours.Value, 1e-9)
	assert.InDeltaSlice(t, []float64{1.0 / 3, 1.0 / 4, 1.0 / 3}, f.Pairs, 1e-9)
	assert.True(t, f.Met())
}

func TestTheAllowanceSparesOnlySlowPeersAndLongRuns(t *testing.T) {
	s := &session{ctx: t.Context(), config: config{rounds: 4, allowance: 25 * time.Second}}
	var turns string
	ours := scripted("o", false, &turns, 1, 1, 1, 1)
	near, far := scripted("n", true, &turns, 4, 4, 4, 4), scripted("x", true, &turns, 9)
	fast, long := scripted("f", true, &turns, 3, 3, 3, 3), scripted("l", false, &turns, 40, 40)
	require.NoError(t, s.race(ours, near, far, fast, long))
	assert.Equal(t, "onxfl"+"onfl"+"of"+"of", turns)
	assert.Equal(t, 2, speed{work: 1}.figure(ours, long).Baseline.Rounds)
}

func TestAWriterThatChangesARowIsCaught(t *testing.T) {
	s := &session{ctx: t.Context(), config: config{rounds: 1}, tmpfsRoot: t.TempDir()}
	given, written := pick(wide107(), []int{0, 1, 2}), pick(wide107(), []int{0, 1, 3})
	defer given.release()
	defer written.release()
	cheat := s.fileWriter(given, func(path string) (time.Duration, error) {
		return time.Second, writeFile(path, func(out io.Writer) error {
			return peer.NewParquetGo(written.batches).Write(out, peer.Layout{Codec: "zstd", RowGroupRows: 2})
		})
	})
	assert.ErrorContains(t, s.race(cheat), "the values differ")
}

func TestPercentileIsTheNearestRank(t *testing.T) {
	values := make([]float64, 200)
	for i := range values {
		values[i] = float64(200 - i)
	}
	assert.InDelta(t, 198, percentile(values, 99), 0)
	assert.InDelta(t, 7, percentile([]float64{7}, 99), 0)
}
