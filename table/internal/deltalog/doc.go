// Package deltalog reads and writes a table's commit log, which follows the
// Delta Lake protocol. docs/format-table.md describes the files.
//
// Commit files are the only truth, and are never changed. Vacuum may put a base
// in the place of the oldest: start.go says why that is safe, and base.go what is kept.
// Checkpoints, the pointer to the last one and the label index only save
// reading: one that is missing, damaged or another engine's is passed over,
// and the answer comes from the commits instead.
package deltalog
