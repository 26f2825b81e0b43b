package localdir

const (
	// writeBackStep is how much gathers in the page cache before the disk is asked to start on it.
	writeBackStep = 1 << 20
	// syncStep is how much may gather in the disk's own cache before it is asked to make that durable.
	// A virtual disk can hold a whole file there.
	syncStep = 64 << 20
)

// eagerFile moves a file to the disk while it is written, so that its last Sync has little to wait for.
// It is not safe for concurrent use.
type eagerFile struct {
	f WriteHandle

	// Offsets in the file: its end, and where that was when the last write-back and the last early sync began.
	written, writtenBack, synced int64

	earlySync chan error // nil unless the result of one has yet to be taken
	// The system reports a lost write to only one sync. So the error of an early one is kept, and fails
	// all that comes after it.
	syncErr error
}

func (e *eagerFile) Write(p []byte) (int, error) {
	select {
	case e.syncErr = <-e.earlySync:
		e.earlySync = nil
	default:
	}
	if e.syncErr != nil {
		return 0, e.syncErr
	}

	n, err := e.f.Write(p)
	e.written += int64(n)
	if end := e.written - e.written%writeBackStep; end > e.writtenBack {
		e.f.WriteBack(e.writtenBack, end-e.writtenBack)
		e.writtenBack = end
	}
	if err == nil && e.earlySync == nil && e.written-e.synced >= syncStep {
		e.startEarlySync()
	}
	return n, err
}

func (e *eagerFile) startEarlySync() {
	result := make(chan error, 1)
	e.earlySync = result
	e.synced = e.written
	go func() { result <- e.f.Sync() }()
}

func (e *eagerFile) awaitEarlySync() {
	if e.earlySync != nil {
		e.syncErr = <-e.earlySync
		e.earlySync = nil
	}
}

// Sync makes all that was written durable.
func (e *eagerFile) Sync() error {
	e.awaitEarlySync()
	if e.syncErr != nil {
		return e.syncErr
	}
	return e.f.Sync()
}

// Close leaves no goroutine behind.
func (e *eagerFile) Close() error {
	e.awaitEarlySync()
	return e.f.Close()
}
