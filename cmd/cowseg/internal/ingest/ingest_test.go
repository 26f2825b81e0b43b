package ingest

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/cowseg/cowseg/block"
	"github.com/cowseg/cowseg/cmd/cowseg/internal/input"
	"github.com/cowseg/cowseg/column"
	"github.com/cowseg/cowseg/storage"
	"github.com/cowseg/cowseg/table"
)

func TestALoadSaysWhenATabletIsDueForCompaction(t *testing.T) {
	usual := crowdedSegments
	t.Cleanup(func() { crowdedSegments = usual })
	crowdedSegments = 3
	path := filepath.Join(t.TempDir(), "row.csv")
	require.NoError(t, os.WriteFile(path, []byte("id\n1\n2\n3\n"), 0o666))
	store := storage.NewMemory()
	notes := func() []string {
		files, err := NewFiles(t.Context(), []string{path}, false)
		require.NoError(t, err)
		defer files.Close()
		request := Request{Files: files, Check: func(table.Definition) error { return nil }}
		request.Definition.Layout.PartitionBy = "id"
		result, err := Run(t.Context(), store, request)
		require.NoError(t, err)
		return result.Notices
	}
	for range crowdedSegments - 1 {
		require.Empty(t, notes())
	}
	require.Equal(t, []string{"3 small segments in one tablet slow loads and scans: it is time to run 'cowseg compact'"}, notes())

	crowded, err := table.Open(t.Context(), store, table.Options{})
	require.NoError(t, err)
	defer crowded.Close()
	_, err = crowded.Compact(t.Context(), table.CompactOptions{})
	require.NoError(t, err)
	require.Empty(t, notes())
}

func TestALoadCommitsThoughColumnsAreAddedAndDroppedBeforeItBegins(t *testing.T) {
	for name, c := range map[string]struct {
		options input.Options
		text    string
		want    string // id, b, c and the added z
	}{
		"whole rows":   {input.Options{}, "id,a,b,c\n1,A,B,C\n", "1 B C NULL"},
		"partial":      {input.Options{Partial: true}, "id,a,b\n1,A,B\n", "1 B c z"},
		"partial rows": {input.Options{PartialRows: true}, `{"id":1,"a":"A"}` + "\n" + `{"id":1,"c":"C"}`, "1 b C z"},
		"delete":       {input.Options{Delete: true}, "id\n2\n", "1 b c z"},
	} {
		t.Run(name, func(t *testing.T) {
			store := storage.NewMemory()
			load := func(text string, request Request) {
				path := filepath.Join(t.TempDir(), "rows")
				require.NoError(t, os.WriteFile(path, []byte(text), 0o666))
				files, err := NewFiles(t.Context(), []string{path}, false)
				require.NoError(t, err)
				defer files.Close()
				request.Files = files
				_, err = Run(t.Context(), store, request)
				require.NoError(t, err)
			}
			plain := Request{Design: input.Design{Key: []string{"id"}}, Check: func(table.Definition) error { return nil }}
			load("id,a,b,c\n1,a,b,c\n", plain)
			other, err := table.Open(t.Context(), store, table.Options{})
			require.NoError(t, err)
			defer other.Close()

			// Check is called when the load has opened the table, and has yet to read its input.
			load(c.text, Request{Input: c.options, Check: func(table.Definition) error {
				z := block.Field{Name: "z", Type: column.String.Type(), Nullable: true}
				_, err := other.Alter(t.Context(), table.AlterOptions{Drop: []string{"a"}, Add: []block.Field{z}})
				load("id,b,c,z\n1,b,c,z\n", plain)
				return err
			}})

			s, err := other.Snapshot(t.Context())
			require.NoError(t, err)
			defer s.Close()
			var got []string
			for b, err := range block.Borrow(s.Scan(t.Context(), table.ScanOptions{})) {
				require.NoError(t, err)
				for i, v := range b.View().Row(0) {
					got = append(got, s.Schema().Field(i).Type.Format(v))
				}
			}
			require.Equal(t, c.want, strings.Join(got, " "))
		})
	}
}

func TestANoteThatManyFilesShareIsCounted(t *testing.T) {
	notes := []string{"a: same", "b: same", "c: same", "d: same", "d: other", "e: same"}
	want := []string{"a: same", "b: same", "c: same", "d: other", "notes that say the same of other files: 2"}
	require.Equal(t, want, condense(notes))
}
