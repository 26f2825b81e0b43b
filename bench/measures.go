package main

// measures lists every measure, in the order in which they run. To add one,
// write its function in a file of its own and name it here.
func measures() []measure {
	wide := (*session).sortedWide
	narrow := (*session).narrow
	flights := (*session).real
	arriving := func(s *session) (*dataset, error) { return s.wide(s.scaled(memtableRows / 2)) }
	return []measure{
		{"write/narrow/snappy", "one segment from memory to tmpfs, against the Parquet writers, Lance and Vortex", 1, measureWrite(narrow, writeTargets{snappy: 3.5, zstd: 2, lance: 1.8})},
		{"write/narrow/zstd", "the same with zstd", 1, nil},
		{"write/real/snappy", "the same on three million flights", 1, measureWrite(flights, writeTargets{snappy: 1.5, zstd: 1.5})},
		{"write/real/zstd", "the same with zstd", 1, nil},
		{"write/wide107/snappy", "the same on 107 columns", 1, measureWrite(wide, writeTargets{snappy: 3.5, zstd: 2.2, lance: 2.5})},
		{"write/wide107/zstd", "the same with zstd", 1, nil},
		{"scan/full", "a whole segment into dense columns, against the Parquet readers, Lance and Vortex", 1, measureScan},
		{"scan/key", "the share of a segment that an equality filter on the key reads", 1, measureKeyFilter},
		{"gets", "gets of one random key from 1M warm rows, and misses, against Pebble", 1, measureGets},
		{"structs/write", "one segment from a slice of structs, against parquet-go's GenericWriter", 1, measureStructWrite},
		{"structs/load", "a load of structs against one of ready blocks", 2, measureStructLoad},
		{"operators", "loops through the safe accessors against the Unsafe slices; sharing a block", 1, measureOperators},
		{"scan/ordered", "overlapping segments in key order, against Pebble's iterator", 2, measureOrdered},
		{"flush/cores", "a load of new keys on two cores against one", 2, measureCores},
		{"flush/serial", "the work of a load that only one goroutine can do, and the speed-up that it allows", 2, measureSerialWork},
		{"flush/binlog/tmpfs", "a load of new keys with each binlog against none", 2, measureBinlog},
		{"flush/heap", "heap allocated in a steady flush", 2, measureHeap},
		{"changes", "the change scanner's rows a second", 2, measureChanges},
		{"csv/wide107", "CSV to a table without a key, against DuckDB's CSV to Parquet", 2, measureCSV(arriving, "wide107")},
		{"csv/real", "the same on the flights", 2, measureCSV(flights, "real")},
		{"keyed/load", "1M rows into a durable table with each binlog, against none, Pebble, Lance and DuckDB", 2, measureKeyed},
		{"keyed/update-100k", "then 100k updates, with before images", 2, nil},
		{"keyed/update-1k", "then 1k updates", 2, nil},
		{"keyed/read-changes", "then updates and one read of their changes, linked against full", 2, nil},
		{"narrow/random", "the command's load of 10M narrow rows with random keys, against an earlier build, Pebble and DuckDB", 2, measureNarrowLoad},
		{"narrow/skewed", "the same with skewed, repeating keys, against random ones", 2, nil},
		{"compaction", "the command's compaction of 1M rows of wide107, against an earlier build", 2, measureCompaction},
		{"scale/load", "the command's load of 10M rows against 1M: time and peak RSS", 2, measureScale},
		{"scale/update-1k", "1k updates on the larger table against the smaller", 2, nil},
		{"tablets/load", "10M rows into 12 months of 128 buckets against a flat table, and in random order", 2, measureTablets},
		{"tablets/updates", "1k updates on that table against one of 1M rows", 2, nil},
		{"memory/skewed", "peak RSS of min-delta, compaction, a scan and a delete where a few rows are very long", 2, measureSkewedLoads},
		{"memory/compressible", "peak RSS of compacting long values that take little disk", 2, measureCompressible},
		{"memory/long-keys", "peak RSS of min-delta and compaction over keys of 16 KB", 2, measureLongKeys},
		{"memory/columns", "peak RSS of an update of 10,000 columns", 2, measureManyColumns},
		{"memory/parquet", "peak RSS of loading Parquet whose rows are skewed, or whose page is huge", 2, measureParquetInput},
		{"memory/arrow", "peak RSS of loading Arrow that repeats a long value for free", 2, measureArrowInput},
		{"memory/serve", "peak RSS of the server with 64 bodies at once", 2, measureServeMemory},
		{"commits", "10,000 small durable commits, with compaction and a follower", 2, measureCommits},
		{"commits/segments", "a small commit among 20,000 segments against 200", 2, measureCommitsBySegments},
		{"delete/month", "dropping one month of twelve against a small commit", 2, measureDropMonth},
		{"groups", "32 senders of 10 durable rows, in a group against one load each, and Pebble", 2, measureGroups},
		{"serve", "health checks and small loads while 32 senders saturate the server", 2, measureServe},
	}
}
