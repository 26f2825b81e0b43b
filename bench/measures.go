package main

// measures lists every measure, in the order in which they run. To add one,
// write its function in a file of its own and name it here.
func measures() []measure {
	wide, narrow, flights := (*session).sortedWide, (*session).narrow, (*session).real
	return []measure{
		{"write/narrow/snappy", "one segment from memory to tmpfs, against the Parquet writers", 1, measureWrite(narrow, "snappy", 2, 1.05)},
		{"write/narrow/zstd", "the same with zstd", 1, measureWrite(narrow, "zstd", 2, 1.10)},
		{"write/real/snappy", "the same on three million flights", 1, measureWrite(flights, "snappy", 1.5, 1.05)},
		{"write/real/zstd", "the same with zstd", 1, measureWrite(flights, "zstd", 1.5, 1.10)},
		{"write/wide107/snappy", "the same on 107 columns", 1, measureWrite(wide, "snappy", 2, 1.05)},
		{"write/wide107/zstd", "the same with zstd", 1, measureWrite(wide, "zstd", 2, 1.10)},
		{"scan/full", "a whole segment into dense columns, against the Parquet readers", 1, measureScan},
		{"scan/key", "the share of a segment that an equality filter on the key reads", 1, measureKeyFilter},
	}
}
