//go:build unix

package main

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
)

// command returns a run of cowseg, which TestMain has put on the path.
func command(t *testing.T, args ...string) *exec.Cmd {
	return exec.CommandContext(t.Context(), "cowseg", args...)
}

func mustRun(t *testing.T, stdin string, args ...string) string {
	t.Helper()
	cmd := command(t, args...)
	var stderr bytes.Buffer
	cmd.Stdin, cmd.Stderr = strings.NewReader(stdin), &stderr
	out, err := cmd.Output()
	require.NoError(t, err, stderr.String())
	return string(out)
}

func filesUnder(t *testing.T, dir string) (names []string) {
	require.NoError(t, filepath.WalkDir(dir, func(path string, d fs.DirEntry, err error) error {
		if err == nil && !d.IsDir() {
			names = append(names, path)
		}
		return err
	}))
	return names
}

// startLoad returns once a load has taken many memtables of rows. A pipe holds
// little, so the writes end only as the load reads them. Its input stays open.
func startLoad(t *testing.T, dir string) (*exec.Cmd, *bytes.Buffer) {
	cmd := command(t, "load", dir, "-", "--key", "id", "--memtable-size", "256KiB", "--workers", "1")
	stderr := new(bytes.Buffer)
	cmd.Stderr = stderr
	stdin, err := cmd.StdinPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())
	text := []byte("id,v\n")
	for i := range 10_000 {
		text = fmt.Appendf(text, "%d,%01000d\n", i, i)
	}
	_, err = stdin.Write(text)
	require.NoError(t, err)
	return cmd, stderr
}

func TestInterruptLeavesTheTableAsItWas(t *testing.T) {
	root := t.TempDir()
	mustRun(t, "id,v\n1,a\n", "load", filepath.Join(root, "old"), "-", "--key", "id")
	before := filesUnder(t, root)
	for _, name := range []string{"old", "new"} {
		cmd, stderr := startLoad(t, filepath.Join(root, name))
		require.NoError(t, cmd.Process.Signal(os.Interrupt))
		require.Error(t, cmd.Wait())
		require.Equal(t, exitFailure, cmd.ProcessState.ExitCode())
		require.Contains(t, stderr.String(), "interrupted")
		require.Equal(t, before, filesUnder(t, root))
	}
}

func TestKilledLoadLeavesOnlyOrphans(t *testing.T) {
	dir := t.TempDir()
	mustRun(t, "id,v\n1,a\n", "load", dir, "-", "--key", "id")
	cmd, _ := startLoad(t, dir)
	require.NoError(t, cmd.Process.Kill())
	require.Error(t, cmd.Wait())

	require.Equal(t, "id,v\n1,a\n", mustRun(t, "", "scan", dir))
	mustRun(t, "", "verify", dir)
	mustRun(t, "", "vacuum", dir, "--orphan-age", "0s")
	require.Len(t, filesUnder(t, filepath.Join(dir, "data")), 1)
	require.Contains(t, mustRun(t, "id,v\n1,b\n", "load", dir, "-"), "1 updated")
}

func TestProcessesThatRaceToCreateAllLoad(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "t")
	var group errgroup.Group
	for i := range 4 {
		group.Go(func() error {
			cmd := command(t, "load", dir, "-", "--key", "id")
			// The header's case gives each process another definition.
			cmd.Stdin = strings.NewReader(fmt.Sprintf("%s,v\n%d,a\n9,a\n", []string{"id", "ID"}[i%2], i))
			if out, err := cmd.CombinedOutput(); err != nil {
				return fmt.Errorf("%w: %s", err, out)
			}
			return nil
		})
	}
	require.NoError(t, group.Wait())
	require.Contains(t, mustRun(t, "", "verify", dir), "versions 0 to 4, 5 rows")
}

func TestFollowPrintsLaterCommitsAndKeepsItsPlace(t *testing.T) {
	dir, position := t.TempDir(), filepath.Join(t.TempDir(), "position")
	mustRun(t, "id\n1\n", "load", dir, "-", "--key", "id")
	cmd := command(t, "changes", dir, "--follow", "--snapshot", "--position-file", position)
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	stdout, err := cmd.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())
	lines := bufio.NewReader(stdout)
	expect := func(want string) {
		line, err := lines.ReadString('\n')
		require.NoError(t, err)
		require.Equal(t, want+"\n", line)
	}
	expect("id,_change_type,_commit_version")
	expect("1,insert,1")
	mustRun(t, "", "alter", dir, "--add", "note string")
	mustRun(t, "id,note\n2,x\n", "load", dir, "-")
	expect("2,insert,3")
	require.NoError(t, cmd.Process.Signal(os.Interrupt))
	rest, err := io.ReadAll(lines)
	require.NoError(t, err)
	require.Empty(t, rest)
	require.NoError(t, cmd.Wait())
	advice := regexp.MustCompile(`column "note" was added.*--since (\d+)`).FindStringSubmatch(stderr.String())
	require.NotNil(t, advice, stderr.String())
	require.Contains(t, mustRun(t, "", "changes", dir, "--since", advice[1]), "2,x,insert,3")

	mustRun(t, "id\n1\n", "load", dir, "-", "--delete")
	require.Equal(t, "id,note,_change_type,_commit_version\n1,,delete,4\n", mustRun(t, "", "changes", dir, "--position-file", position))
}

func TestFollowNamesAnAddedColumnInJSONLines(t *testing.T) {
	dir := t.TempDir()
	mustRun(t, "id\n1\n", "load", dir, "-", "--key", "id")
	cmd := command(t, "changes", dir, "--follow", "--format", "jsonl", "--limit", "2")
	stdout, err := cmd.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())
	lines := bufio.NewScanner(stdout)
	require.True(t, lines.Scan())
	mustRun(t, "", "alter", dir, "--add", "note string")
	mustRun(t, "id,note\n2,hello\n", "load", dir, "-")
	require.True(t, lines.Scan())
	require.Equal(t, `{"id":2,"note":"hello","_change_type":"insert","_commit_version":3}`, lines.Text())
	require.NoError(t, cmd.Wait())
}

func TestTimeoutEndsALoadWhoseSenderIsSilent(t *testing.T) {
	dir := t.TempDir()
	cmd := command(t, "load", dir, "-", "--timeout", "50ms")
	stdin, err := cmd.StdinPipe()
	require.NoError(t, err)
	_, err = io.WriteString(stdin, "id\n1\n")
	require.NoError(t, err)
	out, err := cmd.CombinedOutput()
	require.Error(t, err)
	require.Contains(t, string(out), "--timeout of 50ms: nothing was loaded")
	require.Empty(t, filesUnder(t, dir))
}

func TestFollowKeepsItsHeaderAcrossARenameAndStopsAtADrop(t *testing.T) {
	dir := t.TempDir()
	mustRun(t, "id,a,b\n1,2,3\n", "load", dir, "-", "--key", "id")
	cmd := command(t, "changes", dir, "--follow", "--format", "csv")
	var stderr strings.Builder
	cmd.Stderr = &stderr
	stdout, err := cmd.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())
	lines := bufio.NewScanner(stdout)
	require.True(t, lines.Scan(), "the header")
	require.True(t, lines.Scan(), "the first row")

	mustRun(t, "", "alter", dir, "--rename", "a=c", "--widen", "c decimal(30,1)")
	mustRun(t, "id,c,b\n2,0.5,3\n", "load", dir, "-")
	require.True(t, lines.Scan())
	require.Equal(t, "2,0.5,3,insert,3", lines.Text())

	mustRun(t, "", "alter", dir, "--drop", "b")
	require.False(t, lines.Scan())
	require.Error(t, cmd.Wait())
	require.Regexp(t, `(?s)"a" was renamed to "c".*"b" was dropped.*resume with --since 3`, stderr.String())
}
