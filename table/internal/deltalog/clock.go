package deltalog

import (
	"context"
	"errors"
	"io/fs"
	"time"
)

// A commit's Timestamp never falls, so that a clock which is behind cannot make recent commits
// look old. One clock that is far ahead therefore raises the Timestamp of all later commits.
// A writer cannot tell which of the two clocks is wrong, so it records its own time beside the
// Timestamp, and whoever needs the age of the commit decides by a third clock: their own.

// maxSkewMillis is how far two clocks may differ before one of them is taken to be wrong.
const maxSkewMillis = int64(time.Hour / time.Millisecond)

func farAhead(stamp, now int64) bool { return stamp-maxSkewMillis > now }

// SetTime dates a commit that follows parent, is made at now, and has files whose names carry start.
func (i *Info) SetTime(parent Info, start, now int64) {
	i.Timestamp = max(now, start, parent.Timestamp)
	if farAhead(i.Timestamp, now) {
		i.Clock = max(now, parent.Clock)
	}
}

// Time returns the commit's time, as its writer saw it.
func (i Info) Time() time.Time {
	if i.Clock != 0 {
		return time.UnixMilli(i.Clock).UTC()
	}
	return time.UnixMilli(i.Timestamp).UTC()
}

// Expiry says which commits are old: those made before Since. Both are Unix milliseconds.
type Expiry struct{ Now, Since int64 }

// judge reports whether a commit is old. It is not dated if all its times lie in the future,
// and then only a later commit that is old shows that it is old too.
func (e Expiry) judge(timestamp, clock int64) (old, dated bool) {
	switch {
	case !farAhead(timestamp, e.Now):
		return timestamp < e.Since, true
	case clock != 0 && !farAhead(clock, e.Now):
		return clock < e.Since, true
	}
	return false, false
}

// Covers reports whether a commit is known to be old.
func (e Expiry) Covers(i Info) bool {
	old, _ := e.judge(i.Timestamp, i.Clock)
	return old
}

// DatedAt reports whether the age of the commit can be told at the time now.
func (i Info) DatedAt(now int64) bool {
	_, dated := Expiry{Now: now}.judge(i.Timestamp, i.Clock)
	return dated
}

// CountOld returns how many of the labels, which are oldest first, have expired.
func (e Expiry) CountOld(labels []Label) (n int) {
	for i, l := range labels {
		old, dated := e.judge(l.Timestamp, l.Clock)
		if old {
			n = i + 1
		} else if dated {
			break
		}
	}
	return n
}

// IsLost reports whether an error of Read or ReadInfo says that the commit is missing or damaged.
func IsLost(err error) bool { return errors.Is(err, fs.ErrNotExist) || errors.Is(err, ErrCorrupt) }

// LastOld returns the last of the versions from low to high that is known to be old, or low-1.
// A commit that is lost or not dated is taken to be as young as the next one.
func (l *Log) LastOld(ctx context.Context, low, high int64, e Expiry) (int64, error) {
	for low <= high {
		middle := low + (high-low)/2
		witness, old, err := l.firstDated(ctx, middle, high, e)
		if err != nil {
			return 0, err
		}
		if old {
			low = witness + 1
		} else {
			high = middle - 1
		}
	}
	return high, nil
}

// firstDated returns the first version from first to last whose age can be told, and whether it
// is old. If there is none, old is false.
func (l *Log) firstDated(ctx context.Context, first, last int64, e Expiry) (version int64, old bool, err error) {
	for version = first; version <= last; version++ {
		info, err := l.ReadInfo(ctx, version)
		if IsLost(err) {
			continue
		}
		if err != nil {
			return 0, false, err
		}
		if old, dated := e.judge(info.Timestamp, info.Clock); dated {
			return version, old, nil
		}
	}
	return 0, false, nil
}
