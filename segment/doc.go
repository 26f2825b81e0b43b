// Package segment writes, reads and merges data files.
//
// A segment is a valid Parquet file, sorted by key, that any engine can read.
// What Parquet lacks lies in sections that other readers never look at:
//
//	PAR1
//	row group      column chunks: a dictionary page, then V2 data pages
//	               Bloom filters, inverted indexes, page tables, key index
//	row group      ...
//	tombstones     sorted runs of deleted keys, each with a filter
//	page index     Parquet's column and offset indexes
//	directory      where the sections are, with their checksums
//	seal           COWS and the footer's checksum
//	footer         Parquet's, with the exact schema in its metadata
//	size, PAR1
//
// No byte is used before its checksum has been checked, so damage gives a
// [*CorruptionError] or the right data. docs/format.md has the exact layout.
//
// A [Writer] takes blocks, or a row group's columns one at a time, or chunks
// that an [Encoder] made on other goroutines. A [Reader] scans with filters,
// looks up keys and fetches rows by number. A segment never changes: rows are
// deleted by a [RowSet] that is kept beside it, until [Merge] drops them.
package segment
