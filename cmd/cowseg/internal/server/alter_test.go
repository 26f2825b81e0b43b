package server

import (
	"context"
	"errors"
	"io"
	"net/http"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/require"

	"github.com/cowseg/cowseg/table"
)

func (f *fixture) alter(t *testing.T, opts table.AlterOptions) {
	f.withTable("db/t", func(ctx context.Context, tab *table.Table) {
		_, err := tab.Alter(ctx, opts)
		require.NoError(t, err)
	})
}

func TestTheServerGoesOnWhenAnotherProcessAltersATable(t *testing.T) {
	simulate(t, Options{}, func(t *testing.T, f *fixture) {
		follower := inBackground(func() answer { return f.get(feedPath + "?follow&limit=2") })
		f.put(streamPath, "1\ta\t1", syncMode).require(t, http.StatusOK, "Success", "OK")
		synctest.Wait()
		open := f.open()
		f.put(open, "2\tb\t2")

		f.alter(t, table.AlterOptions{Drop: []string{"n"}, Rename: map[string]string{"v": "name"}})
		require.Contains(t, f.get("/api/db/t/_schema").text, `"name": "name"`)
		f.post(open+"/commit").require(t, http.StatusConflict, "Fail", `"v" was renamed to "name"`)
		f.put(streamPath, "3\tc", syncMode).require(t, http.StatusOK, "Success", "OK")
		f.requireRows("1|a", "3|c")
		require.Contains(t, follower().text, `{"k":3,"name":"c","_change_type":"insert"`)
	})
}

func TestAGroupedBodyReachesItsColumnsThoughTheySwapNamesMeanwhile(t *testing.T) {
	simulate(t, Options{}, func(t *testing.T, f *fixture) {
		more, wait := f.slowly(streamPath, "1\taaa\t1\n", syncMode)
		f.alter(t, table.AlterOptions{Rename: map[string]string{"v": "n", "n": "v"}})
		_, err := io.WriteString(more, "2\tb\t2\n")
		require.NoError(t, errors.Join(err, more.Close()))
		wait().require(t, http.StatusOK, "Success", "OK")
		f.requireRows("1|aaa|1", "2|b|2")
	})
}
