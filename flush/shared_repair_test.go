package flush_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/cowseg/cowseg/binlog"
	"github.com/cowseg/cowseg/flush"
	"github.com/cowseg/cowseg/internal/limits"
	"github.com/cowseg/cowseg/internal/test/testkit"
)

// What a load with skewed keys comes to, when it has met another load's commit.
type repaired struct {
	rows, records []string
	counts        []int64
	files         int
}

func repairSkewedLoad(t *testing.T, seed uint64, fields string, mode binlog.Mode, workers int) repaired {
	random := rand.New(rand.NewPCG(seed, 0))
	r := newRig(t, fields, flush.PoolOptions{Workers: workers})
	rows := func(deleteShare float64) (texts []string) {
		for range 2000 {
			text := fmt.Sprint(int(8000*math.Pow(random.Float64(), 2)), ",", random.IntN(1000))
			if random.Float64() < deleteShare {
				text = "-" + text
			}
			texts = append(texts, text)
		}
		return texts
	}
	r.load(rows(0)...)
	l := r.begin(flush.Options{Binlog: mode, WriteOnce: true, MemtableSize: 60 << 10})
	for _, deleteShare := range []float64{0, 0, 0.2} {
		l.send(rows(deleteShare)...)
	}
	first := l.finish()
	r.load(rows(0.3)...)
	res := l.commit()

	var records []string
	if mode == binlog.Full {
		records = r.records(res)
		slices.Sort(records)
	}
	counts := []int64{first.Inserted, first.Updated, first.Deleted, first.Stale, res.Inserted, res.Updated, res.Deleted, res.Stale}
	var logged int64
	for _, c := range res.Changes {
		logged += c.Records
	}
	counts = append(counts, logged)
	return repaired{rows: r.rows(), records: records, counts: counts, files: len(res.Segments) + len(res.Changes)}
}

func TestARepairThatWorkersShareComesToTheSame(t *testing.T) {
	defer limits.SetIntentsPerMark(100)()
	seed := testkit.Seed(t)
	for _, fields := range []string{"k int64, v int64", "k string, s int64"} {
		for _, mode := range []binlog.Mode{binlog.Full, binlog.Linked} {
			var alone, shared repaired
			t.Run(fmt.Sprint(fields, " ", mode, " alone"), func(t *testing.T) { alone = repairSkewedLoad(t, seed, fields, mode, 1) })
			t.Run(fmt.Sprint(fields, " ", mode, " shared"), func(t *testing.T) { shared = repairSkewedLoad(t, seed, fields, mode, 4) })
			require.Equal(t, alone.rows, shared.rows)
			require.Equal(t, alone.records, shared.records)
			require.Equal(t, alone.counts, shared.counts)
			require.Greater(t, shared.files, alone.files, "each range writes files of its own")
		}
	}
}
