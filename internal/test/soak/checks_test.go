package soak

import (
	"fmt"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/cowseg/cowseg/block"
	"github.com/cowseg/cowseg/internal/test/workload"
	"github.com/cowseg/cowseg/table"
)

func (s *soak) checkScans() {
	s.checkScan("the table", s.rowsNow.whole)
	s.checkScan("one month", s.rowsNow.inMonth,
		"--where", fmt.Sprintf("ts >= '%s'", s.probes.month.Format(time.DateTime)),
		"--where", fmt.Sprintf("ts < '%s'", s.probes.nextMonth.Format(time.DateTime)))
	s.checkScan("one indexed word", s.rowsNow.withWord, "--where", fmt.Sprintf("%s = '%s'", indexedColumn, s.probes.word))
}

func (s *soak) checkScan(what string, want totals, filters ...string) {
	var got totals
	took, err := s.cowseg.stream(s.t.Context(), func(rows block.View) error {
		got.count(rows)
		return nil
	}, append([]string{"scan", s.table}, filters...)...)
	require.NoError(s.t, err)
	require.Positive(s.t, want.digest.Rows, what)
	assert.Equal(s.t, want, got, what)
	s.t.Logf("scan of %s: %d rows, %v", what, got.digest.Rows, took)
}

// changeID names the records of one type in one commit.
type changeID struct {
	version    int64
	changeType string
}

func (s *soak) checkChanges() {
	got := map[changeID]workload.Digest{}
	var records int
	took, err := s.cowseg.stream(s.t.Context(), func(batch block.View) error {
		records += batch.Len()
		return addChanges(got, batch)
	}, "changes", s.table)
	require.NoError(s.t, err)
	assert.Equal(s.t, s.changes, got, "the change feed")
	s.t.Logf("changes: %d records, %v", records, took)
}

// addChanges adds the image of each record to the digest of its commit and type.
func addChanges(digests map[changeID]workload.Digest, batch block.View) error {
	versions := columnOf(batch, "commit_version")
	types := columnOf(batch, "change_type")
	groups := map[changeID][]uint32{}
	for row := range batch.Len() {
		id := changeID{versions.Value(row).Int(), types.Value(row).Text()}
		groups[id] = append(groups[id], uint32(row))
	}

	schema := batch.Schema()
	tableColumns, err := schema.Project(schema.Names()[:schema.Index("change_type")]...)
	if err != nil {
		return err
	}
	images, err := batch.Conform(tableColumns)
	if err != nil {
		return err
	}
	defer images.Release()
	for id, rows := range groups {
		group, err := block.Take(images.View(), rows)
		if err != nil {
			return err
		}
		digests[id] = digests[id].Plus(workload.DigestOf(group.View()))
		group.Release()
	}
	return nil
}

func (s *soak) verify() {
	var r table.VerifyResult
	took, err := s.cowseg.report(s.t.Context(), &r, "verify", s.table)
	require.NoError(s.t, err)
	assert.Equal(s.t, s.rowsNow.whole.digest.Rows, r.Rows)
	s.t.Logf("verify: %d segments, %d change files, %d MB, %v", r.Segments, r.ChangeFiles, r.Bytes/1e6, took)
}
