package feed

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/cowseg/cowseg/binlog"
	"github.com/cowseg/cowseg/internal/schemachange"
	"github.com/cowseg/cowseg/table/internal/deltalog"
)

// bytesPerRecord is the most memory worth having for each record of a range. It keeps the netting
// of a few records from taking memory that loads could use. Longer records only take more rounds.
const bytesPerRecord = 16 << 10

// A netRange is the commits whose changes are netted.
type netRange struct {
	last     int64
	final    deltalog.Info // of that version
	files    []binlog.File
	stamps   []stamp // of each file's commit
	records  int64
	segments binlog.SegmentOptions
}

// readNet sends the net changes up to last, or the rest of the range that the feed is in.
func (f *Feed) readNet(ctx context.Context, last int64) error {
	r := &netRange{last: last, segments: f.newSegmentOptions()}
	if f.at.stage == inNet {
		r.last = f.at.through // a range that was begun keeps its end
	}
	for c, err := range f.commits(ctx, r.last) {
		// A new range ends ahead of a gap, which the next one then meets at once.
		if errors.Is(err, deltalog.ErrLost) && r.final.ID != "" && f.at.stage != inNet {
			r.last = r.final.Version
			break
		}
		if err != nil {
			return err
		}
		for _, file := range c.Changes {
			if !f.wanted(file.Tablet) {
				continue
			}
			described, err := f.changeFile(ctx, c.Version, file, nil)
			if err != nil {
				return err
			}
			r.files = append(r.files, described)
			r.stamps = append(r.stamps, stampOf(c.Info))
			r.records += file.Records
		}
		c.SegmentSizes(r.segments.Sizes)
		r.final = c.Info
	}

	// If the pool recalls its memory, the netting stops and goes on from the feed's position. So a
	// consumer may load what it reads on the same pool.
	err := f.pool.Lend(ctx, min(f.memory(), r.records*bytesPerRecord), func(ctx context.Context, memory int64) error {
		return f.net(ctx, r, memory)
	})
	if err != nil {
		return err
	}
	return f.endCommit(ctx, records{commit: r.final})
}

// net sends the net changes of r that come after the feed's position.
func (f *Feed) net(ctx context.Context, r *netRange, memory int64) error {
	if f.at.since == r.last {
		return nil
	}
	opts := binlog.NetOptions{Columns: f.projection.images.Names(), BatchRows: f.opts.BatchRows, Memory: memory, Segments: r.segments}

	// A position holds its key in the types of the range's last version, so that it keeps its
	// meaning when a column of the key is widened. The netting is done in the newest types.
	keyInPosition, err := f.def.KeyAt(r.last)
	if err != nil {
		return err
	}
	if f.at.stage == inNet {
		after, err := schemachange.Keys([][]byte{[]byte(f.at.key)}, keyInPosition, f.def.Schema)
		if err != nil {
			return fmt.Errorf("%w: its key: %w", ErrPosition, err)
		}
		opts.AfterKey = append([]byte{}, after[0]...) // not nil, even for an empty key
	}
	inside := f.at.moved(inNet, f.at.since, r.final.ID)
	inside.through = r.last
	for b, err := range binlog.Net(f.retry.request(ctx), f.store, r.files, f.projection.table, opts) {
		if bad, ok := errors.AsType[*binlog.FileError](err); ok {
			i := slices.IndexFunc(r.files, func(f binlog.File) bool { return f.Name == bad.ChangeFile() })
			return faultIn(r.stamps[i].version, bad.Name, err, nil)
		}
		if err != nil {
			return err
		}
		keys, err := schemachange.Keys(b.Keys, f.def.Schema, keyInPosition)
		if err != nil {
			b.Block.Release()
			return err
		}
		err = f.emit(ctx, records{Batch: b.Batch, commit: r.final, stamps: r.stamps, stampOfRow: b.Files}, func(n int) Position {
			if b.Last && n == len(b.Ops) {
				return f.at.moved(atVersion, r.last, r.final.ID)
			}
			inside.key = string(keys[n-1])
			return inside
		})
		if err != nil {
			return err
		}
	}
	return nil
}
