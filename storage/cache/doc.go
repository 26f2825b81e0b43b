// Package cache keeps blocks of a store's files on a local disk, bounded in
// bytes and across restarts. Whatever happens to that disk, a read returns the
// right bytes.
//
// # What is cached
//
// Each Open asks the source for the file's size and tag (see storage.Tagged),
// and blocks are filed under both. So a file that was replaced, or a table that
// was deleted and made anew, is never answered with old bytes, and a missing
// file is never remembered. A reader whose own checksum fails calls
// storage.Cached.Evict, which drops the file's blocks.
//
// # Healing
//
// There is one read path. A block that turns out to be missing, short, corrupt
// or unreadable is dropped, fetched and stored again, so the next read is a hit.
// Nothing is synced: what a crash tears is healed the same way.
//
// When the disk is short of space or inodes, or writes keep failing, the cache
// pauses: it serves what it has, stores and evicts nothing, and passes other
// reads through. It resumes by itself.
//
// # Eviction
//
// A new block is cold, and turns hot when bytes of it are read again. Room is
// made by evicting cold blocks, oldest first, so a large scan displaces only
// other cold blocks. Hot blocks may fill 80% of the cache; beyond that, the
// least recently used turns cold again. A disk that cannot spare Options.Size
// makes the cache smaller: eviction begins before a pause would.
//
// # On disk
//
//	DIR/cache.lock                   locked by the process that uses the cache
//	DIR/cache.json                   its settings and counters, for Status
//	DIR/cache.order                  the blocks by age and heat, saved by Close
//	DIR/blocks/NAME-VERSION-N-LENGTH the Nth MiB of a file
//
// NAME and VERSION are digests of the file's name and tag. A block file holds a
// little-endian CRC-32C for each 16 KiB of the block, and then the block. A hit
// reads and checks only the pieces that it needs. Each CRC also covers the block
// file's name and the piece's number, so good bytes in the wrong place fail.
package cache
