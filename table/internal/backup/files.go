package backup

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/cowseg/cowseg/flush"
	"github.com/cowseg/cowseg/internal/parallel"
	"github.com/cowseg/cowseg/table/internal/deltalog"
	"github.com/cowseg/cowseg/table/internal/versions"
)

const (
	filesAtOnce = 4
	pieceBytes  = 4 << 20 // read and written at a time
)

// keptFile is what the log says of a file that a kept version needs.
type keptFile struct {
	size    int64            // 0 for a file of vectors, whose size the log lacks
	segment *deltalog.File   // nil unless it is one
	hiding  []*deltalog.File // the segments whose vectors it holds
}

// keptFiles returns, by name, the files of the versions that head keeps and of the changes
// between them, but for those that a repair has given up.
func keptFiles(ctx context.Context, log *deltalog.Log, head *deltalog.State) (map[string]*keptFile, error) {
	files := map[string]*keptFile{}
	if head.Head.Version < 0 {
		return files, nil
	}
	err := log.Replay(ctx, head.OldestVersion(), head.Head.Version, func(c *deltalog.Commit, _ *deltalog.State) error {
		for _, f := range c.Added {
			if !head.Lost(f.Path) {
				files[f.Path] = &keptFile{size: f.Size, segment: f}
			}
			if name := f.Vector.File(); name != "" && !head.LostVector(f) {
				if files[name] == nil {
					files[name] = new(keptFile)
				}
				files[name].hiding = append(files[name].hiding, f)
			}
		}
		for _, f := range c.Changes {
			if files[f.Path] == nil && !f.Dropped && !head.Lost(f.Path) {
				files[f.Path] = &keptFile{size: f.Size}
			}
		}
		return nil
	})
	return files, err
}

// listCopy returns the sizes of the files in the copy that a table has written, the log aside.
func (b *Backup) listCopy(ctx context.Context) (map[string]int64, error) {
	sizes := map[string]int64{}
	for _, dir := range []string{deltalog.DataDir, deltalog.ChangeDir, deltalog.SpillDir} {
		for info, err := range b.dest.List(ctx, dir, "") {
			if err != nil {
				return nil, err
			}
			if _, ours := deltalog.StartTime(info.Name); ours {
				sizes[info.Name] = info.Size
			}
		}
	}
	return sizes, nil
}

// copyFiles copies the needed files that the copy lacks. had are those of the earlier backup,
// and present has the size of each file that is there.
func (b *Backup) copyFiles(ctx context.Context, needed, had map[string]*keptFile, present map[string]int64) error {
	names := slices.Sorted(maps.Keys(needed))
	return parallel.Each(ctx, len(names), filesAtOnce, func(ctx context.Context, i int) error {
		name := names[i]
		f := needed[name]
		size, there := present[name]
		if there && had[name] != nil && (f.size == size || f.segment == nil && f.size == 0) || b.isSound(name) {
			return nil
		}
		// An interrupted run may have left the file, whole or in part.
		if there {
			if err := b.check(ctx, name, f); !versions.IsDamage(err) {
				return err
			}
		}
		if err := b.copy(ctx, name); err != nil {
			return err
		}
		// The copy is what is checked, since that is what will be relied on.
		err := b.check(ctx, name, f)
		if versions.IsDamage(err) {
			return errors.Join(fmt.Errorf("%s was not copied: %w", name, err), b.dest.Remove(ctx, name))
		}
		return err
	})
}

func (b *Backup) isSound(name string) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.sound[name]
}

// check reads a file of the copy, and compares it with what the log says.
func (b *Backup) check(ctx context.Context, name string, f *keptFile) error {
	for _, hiding := range f.hiding {
		if _, err := (&versions.Segment{File: hiding}).HiddenRows(ctx, b.destLog); err != nil {
			return err
		}
	}
	if f.hiding == nil {
		info, err := versions.VerifyFile(ctx, b.dest, name)
		if err == nil && f.segment != nil {
			err = versions.MatchLog(f.segment, info)
		} else if err == nil && info.Size != f.size {
			err = deltalog.Corruption(name, "it has %d bytes, but the log says %d", info.Size, f.size)
		}
		if err != nil {
			return err
		}
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.sound[name] = true
	return nil
}

// copyPrepared copies the files of a prepared load, unless the copy has them whole.
func (b *Backup) copyPrepared(ctx context.Context, p deltalog.Prepared) error {
	if _, err := flush.VerifyToken(ctx, b.dest, p.Token); !versions.IsDamage(err) {
		return err
	}
	names, err := flush.VerifyToken(ctx, b.source, p.Token)
	if err != nil {
		return fmt.Errorf("the prepared load %d: %w", p.ID, err)
	}
	for _, name := range names {
		if err := b.copy(ctx, name); err != nil {
			return err
		}
	}
	_, err = flush.VerifyToken(ctx, b.dest, p.Token)
	return err
}

// copy makes a durable copy of one file, in the place of any that is there.
func (b *Backup) copy(ctx context.Context, name string) (err error) {
	from, err := b.source.Open(ctx, name)
	if err != nil {
		return err
	}
	defer from.Close()
	if err := b.dest.Remove(ctx, name); err != nil {
		return err
	}
	to, err := b.dest.Create(ctx, name)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, to.Abort()) }() // does nothing after Finish

	buf := make([]byte, min(from.Size(), pieceBytes))
	for off := int64(0); off < from.Size(); off += pieceBytes {
		piece := buf[:min(pieceBytes, from.Size()-off)]
		if err := from.ReadAt(ctx, piece, off); err != nil {
			return err
		}
		if _, err := to.Write(piece); err != nil {
			return err
		}
	}
	if err := to.Finish(); err != nil {
		return err
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.result.Files++
	b.result.Bytes += from.Size()
	return nil
}
