// Package flush turns the rows of a load into durable segments and change files.
// It is all that an engine with its own manifest needs.
//
//	blocks → memtable → sort, fold → resolve against History → one shared block ┬→ segment writer
//	                                 (rows to hide, before images)              └→ binlog writer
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
// # How a load is settled
//
// Each memtable is resolved against the History alone, so flushes need nothing
// from each other and the cost of a load grows with its rows, not their square.
// Each leaves a run: a segment, a change file, and for each key an intent, which
// says what the rows did and what was written for them. Finish merges the intents
// to find the keys that several runs hold; Rebase looks every key up again. Both
// then make the same repair: hide what was written wrongly, write the key anew
// from its intents, and rewrite only the change files that hold a wrong record.
package flush
