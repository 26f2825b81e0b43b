// Package flush turns the rows of a load into durable segments and change files.
// It is all that an engine with its own manifest needs.
//
//	blocks → memtable → sort, fold → resolve against History → shared columns ┬→ segment writer
//	                                 (rows to hide, before images)            └→ binlog writer
//
// A [Pool] holds the workers and the memory budget of a process. A [Writer] is
// one load:
//
//	w, err := pool.NewWriter(flush.Options{Schema: s, Store: store, History: h})
//	defer w.Close()               // returns the memory and, unless kept, removes the files
//	err = w.Write(ctx, b.View())  // may wait for memory
//	res, err := w.Finish(ctx)     // durable files, and the delete bitmaps that changed
//	res, err = w.Rebase(ctx, now) // if another commit came first
//	w.Keep()                      // the manifest names res, or may name it
//
// The table that results is the one that applying the rows one at a time, in
// arrival order, would give. Memtable size, workers and timing change none of it.
//
// [Result.Apply] gives the table's segments after a load. [Pool.Merge] compacts some of
// them beside the loads, and [Merged.Apply] gives the segments after that. [Scan] reads
// them in key order. [Versions] orders the commits of one process and removes old files.
// [Pool.Delete] deletes rows by their numbers, or whole segments unread.
// A [Layout] divides a table into tablets.
//
// # How a load is settled
//
// Each memtable is resolved against the History alone, so flushes need nothing
// from each other and the cost of a load grows with its rows, not their square.
// Each leaves a run. Finish merges the intents of the runs to find the keys that
// several hold; Rebase looks every key up again. Both then make the same repair.
//
// This package takes rows in and keeps a load's life cycle. The work is done under
// internal, by route, resolve, run, settle and sched, and docs/flush.md follows a row
// through them.
//
// # Glossary
//
// Where a row goes:
//
//   - partition: the rows with one value, or one period, of a column. See [Layout].
//   - bucket: those of a partition whose hashed columns give one number.
//   - tablet: one bucket of one partition. A run, and so a file, belongs to one.
//   - portion: the rows of one write that go to one partition's memtable.
//
// What happens to a key:
//
//   - step: one or more like rows for a key, one after the other.
//   - part: a partial row that gives some columns to its key's new row. See [Options.PartialRows].
//   - stale: a row that loses to a greater sequence value.
//   - tombstone: the sequence value of a delete, kept to hold back stale rows.
//   - horizon: the sequence value below which tombstones are ignored.
//   - barrier: a delete behind which a memtable dropped stale rows. It must not fall below the horizon.
//   - outcome: the net change that some steps make to what is stored.
//   - refused: an outcome that the load may not have; see [ErrNewKey] and [ErrIncomplete].
//   - same: an update to the stored values, which [Options.SkipUnchanged] makes no change.
//   - kept: a stored row for which a load is the same. A replace deletes all others.
//   - old row: the stored row that an update or a delete hides. Its values are the before image.
//   - hidden: a row that is in its segment's delete bitmap.
//   - intent: a key's outcome and steps, kept so that it can be resolved again.
//
// What is written:
//
//   - flush: the writing of one memtable, which is a run or more for each of its buckets.
//   - stage: the rows of many buckets, gathered together for their runs.
//   - plan: the outcomes of some keys, gathered in key order to be written.
//   - run: a plan once written: a segment, a change file, and an intent for each key.
//   - parked: a row that is stale, refused or the same, kept aside in case it applies after all.
//   - scratch data: intents and parked rows. It is spilled to the store if memory is short.
//
// How that is put right:
//
//   - settle: make the runs right against one History.
//   - repair: take back what a run wrote wrongly for a key, and write the key anew.
//     It has nothing to do with the repair of a damaged table.
//   - verdict: the outcome that a repair finds a key must have.
//   - revision: what repairs have taken back of one run.
//   - redo: the run in which a repair writes keys anew.
//   - relink: in a linked binlog, give a key a new record and leave its row as it is.
//   - token: the name of the file that holds the runs and revisions of a prepared load.
//
// What loads share:
//
//   - worker: the right to compute. A task is a goroutine that holds one except while it waits.
//   - lane: where the tasks of one load wait for a worker.
//   - charge: the memory that a write reserves, for its rows and their flush.
//   - idle: reserved memory that no task is working on. To shed it is to flush or spill it.
//   - room: the memory of one task.
//   - credit: memory that is set aside for a load's next TryApply.
package flush
