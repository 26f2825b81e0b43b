// Package binlog writes and reads change files, and nets a run of them.
//
// A change file holds one record for each key that it covers: an insert, a
// delete, or an update with its two images. It is a Parquet file of the table's
// columns and _change_type, in two halves that share no row group:
//
//	rows 0 … A-1   insert, update_postimage   in key order
//	rows A … N-1   update_preimage, delete    in key order
//	footer         the schema, the [Mode], how many records of each kind
//
// The first half has the same rows as the segment that is flushed with it, so
// [Writer.WriteChunks] takes the pages that were encoded for that segment. The
// file refers to no other: it stays readable when the segment is compacted away.
//
// [Reader.Scan] merges the halves again, and can resume at any record. [Net]
// merges many files into each key's net change, in bounded memory.
//
// For a table without a key there are only inserts, in arrival order.
package binlog
