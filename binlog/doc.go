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
// The first half has the same rows as the segment that is flushed with it, and the
// second has rows of older segments. So a change file need not hold them all:
//
//	the file holds   after images   before images   written with
//	every image      in the file    in the file     [Writer.Write], [Writer.WriteChunks]
//	after images     in the file    none            [SegmentWriter]: the file is the segment
//	before images    a segment      in the file     [Writer.AfterImagesIn]
//	links            in segments    in segments     [Writer.WriteLinks], in [Linked] mode
//
// Readers give the same records for each. [Reader.Segments] names the files that
// must be kept for as long as a change file is to be read.
//
// [Reader.Scan] merges the halves again, and can resume at any record. [Net]
// merges many files into each key's net change, in bounded memory.
//
// A segment that a commit deletes whole needs no change file: see [Dropped].
//
// For a table without a key, a file has only inserts, in arrival order, or only deletes,
// which are whole rows in every mode.
package binlog
