// Package settle makes the runs of a load right against one version of the table. It is
// the inside of Finish and of Rebase.
//
// Each run was resolved against the table alone, as if the load had no other. That is wrong
// for a key that several runs hold, and for one that another commit has changed since. Both
// get the same repair (repair.go):
//
//  1. merge the intents of all runs by key (merge.go);
//  2. look each doubtful key up, and resolve it again from all its steps (verdict.go);
//  3. take back whatever was written for it and differs from that verdict (revision.go);
//  4. if nothing right is left, write the key anew in a further run (redo.go);
//  5. if only a link is wrong, write a new one (relink.go);
//  6. rewrite the change files that lost a record (rewrite.go).
//
// Steps 1 to 5 concern one key at a time, so the workers share them by ranges of keys (ranges.go).
//
// The result is a [State], which is plain data. No key is in two tablets, so each tablet has
// a State of its own.
package settle
