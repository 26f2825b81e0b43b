// Package rowdiff finds the difference of two collections of rows that have no key.
package rowdiff

import (
	"context"
	"iter"

	"github.com/cowseg/cowseg/internal/rowcmp"
	"github.com/cowseg/cowseg/segment"
	"github.com/cowseg/cowseg/storage"
)

// Options say what [Unpaired] may use.
type Options struct {
	// Memory is about the most bytes to hold, besides a block of each side.
	Memory int64
	// Store takes the digests that do not fit, under names that Name gives. They are removed again.
	Store storage.Files
	Name  func() string
	// LeftBehind is told why such a file could not be removed, which fails nothing.
	LeftBehind func(error)
}

// countBytes is about what a map takes for the count of one digest, while it grows.
const countBytes = 96

// Unpaired pairs as many rows of was as it can with equal ones of now, and returns those of each side
// that are left. It reads each side once if now is what is left of was, in its order, and else twice.
func Unpaired(ctx context.Context, was, now Side, o Options) (wasLeft, nowLeft []segment.RowSet, err error) {
	if was.len() > 0 && now.len() > 0 {
		err = pairInOrder(&was, &now)
	}
	if err == nil && was.len() > 0 && now.len() > 0 {
		err = pairByCount(ctx, &was, &now, o)
	}
	return was.Rows, now.Rows, err
}

// pairInOrder takes from both sides the longest start of now that is a subsequence of was.
func pairInOrder(was, now *Side) error {
	next, stop := iter.Pull2(now.digests())
	defer stop()
	wanted, err, more := next()
	if err != nil || !more {
		return err
	}
	wasPaired := was.newPicks()
	nowPaired := now.newPicks()
	for r, err := range was.digests() {
		if err != nil {
			return err
		}
		if r.digest != wanted.digest {
			continue
		}
		wasPaired.add(r)
		nowPaired.add(wanted)
		wanted, err, more = next()
		if err != nil {
			return err
		}
		if !more {
			break
		}
	}
	was.remove(wasPaired)
	now.remove(nowPaired)
	return nil
}

// pairByCount takes all the pairs from both sides. It divides their digests into so many parts that
// the counts of one fit half of the memory. Equal rows have one count, however many they are.
func pairByCount(ctx context.Context, fewer, more *Side, o Options) error {
	if more.len() < fewer.len() {
		fewer, more = more, fewer
	}
	parts := int(fewer.len()*countBytes/max(o.Memory/2, countBytes)) + 1
	o.Memory /= 4 // for the digests of each side
	fewerParts, err := divide(ctx, fewer.digests(), parts, o)
	if err != nil {
		return err
	}
	defer fewerParts.remove(ctx)
	moreParts, err := divide(ctx, more.digests(), parts, o)
	if err != nil {
		return err
	}
	defer moreParts.remove(ctx)

	fewerPaired := fewer.newPicks()
	morePaired := more.newPicks()
	type count struct{ unpaired, paired int64 }
	counts := map[rowcmp.Digest]count{}
	for part := range parts {
		clear(counts)
		err := fewerParts.each(ctx, part, func(r row) {
			counts[r.digest] = count{unpaired: counts[r.digest].unpaired + 1}
		})
		if err != nil {
			return err
		}
		err = moreParts.each(ctx, part, func(r row) {
			if c := counts[r.digest]; c.unpaired > 0 {
				counts[r.digest] = count{unpaired: c.unpaired - 1, paired: c.paired + 1}
				morePaired.add(r)
			}
		})
		if err != nil {
			return err
		}
		// The counts do not say which rows were paired, so take the first so many of each.
		err = fewerParts.each(ctx, part, func(r row) {
			if c := counts[r.digest]; c.paired > 0 {
				counts[r.digest] = count{paired: c.paired - 1}
				fewerPaired.add(r)
			}
		})
		if err != nil {
			return err
		}
	}
	fewer.remove(fewerPaired)
	more.remove(morePaired)
	return nil
}
