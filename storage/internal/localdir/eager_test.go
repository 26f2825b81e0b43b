package localdir

import (
	"io/fs"
	"os"
	"syscall"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/require"
)

// slowSyncs is the real FS, but its files drop what is written, and each of their syncs waits for a result.
type slowSyncs struct {
	OS
	results chan error
}

type slowSyncFile struct {
	WriteHandle
	results chan error
}

func (s slowSyncs) Create(path string) (WriteHandle, error) {
	f, err := s.OS.Create(path)
	return slowSyncFile{f, s.results}, err
}

func (f slowSyncFile) Write(p []byte) (int, error) { return len(p), nil }
func (f slowSyncFile) Sync() error                 { return <-f.results }

// withEarlySync runs test with a file whose first early sync has begun.
func withEarlySync(t *testing.T, test func(t *testing.T, w *Writer, results chan<- error)) {
	synctest.Test(t, func(t *testing.T) {
		results := make(chan error)
		w, err := New(slowSyncs{results: results}, t.TempDir()).Create(t.Context(), "large")
		require.NoError(t, err)
		require.NoError(t, writeSteps(w, 1))
		test(t, w, results)
	})
}

func writeSteps(w *Writer, steps int) error {
	piece := make([]byte, writeBackStep)
	for range steps * syncStep / len(piece) {
		if _, err := w.Write(piece); err != nil {
			return err
		}
	}
	return nil
}

// blocked starts call, requires that it waits, and returns its result to come.
func blocked(t *testing.T, call func() error) <-chan error {
	result := make(chan error, 1)
	go func() { result <- call() }()
	synctest.Wait()
	require.Empty(t, result)
	return result
}

func TestAnEarlySyncHoldsUpNoWriteAndDoesNotStandInForTheLast(t *testing.T) {
	withEarlySync(t, func(t *testing.T, w *Writer, results chan<- error) {
		require.NoError(t, writeSteps(w, 3))
		finished := blocked(t, w.Finish)
		results <- nil
		synctest.Wait()
		require.Empty(t, finished)
		results <- nil
		require.NoError(t, <-finished)
	})
}

func TestAFailedEarlySyncFailsTheFile(t *testing.T) {
	t.Run("between writes", func(t *testing.T) {
		withEarlySync(t, func(t *testing.T, w *Writer, results chan<- error) {
			results <- syscall.EIO
			close(results) // any later sync succeeds, as on Linux
			synctest.Wait()
			require.ErrorIs(t, writeSteps(w, 1), syscall.EIO)
			require.ErrorIs(t, w.Finish(), syscall.EIO)
		})
	})
	t.Run("during Finish", func(t *testing.T) {
		withEarlySync(t, func(t *testing.T, w *Writer, results chan<- error) {
			finished := blocked(t, w.Finish)
			results <- syscall.EIO
			close(results)
			require.ErrorIs(t, <-finished, syscall.EIO)
		})
	})
}

func TestAbortWaitsForAnEarlySyncAndRemovesTheFile(t *testing.T) {
	withEarlySync(t, func(t *testing.T, w *Writer, results chan<- error) {
		aborted := blocked(t, w.Abort)
		results <- syscall.EIO
		require.NoError(t, <-aborted)
		_, err := os.Stat(w.path)
		require.ErrorIs(t, err, fs.ErrNotExist)
	})
}
