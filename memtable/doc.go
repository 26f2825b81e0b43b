// Package memtable gathers the writes and deletes of a load, sorts them by key
// and folds the rows that repeat a key.
//
// A [Memtable] shares the blocks that it is given and copies only small ones,
// which it joins. Sorting moves no rows: it orders the encoded keys, and a
// column is gathered into that order only when it is asked for, so that it is
// still in cache when it is encoded.
//
// Rows may also be partial, and each name its own columns: see [Memtable.ApplyPartial].
package memtable
