package s3

import (
	"context"
	"iter"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/minio/minio-go/v7"

	"github.com/cowseg/cowseg/storage"
)

// List implements storage.Store. It fetches every page before it yields, because
// not all servers list in byte order. It skips the empty objects that some tools
// make to stand for folders.
func (s *Store) List(ctx context.Context, prefix, after string) iter.Seq2[storage.Info, error] {
	return func(yield func(storage.Info, error) bool) {
		if storage.CheckName(prefix+"x") != nil {
			return // no name begins that way
		}
		infos, err := s.list(ctx, prefix, after)
		if err != nil {
			yield(storage.Info{}, s.fail("list", prefix, err))
			return
		}
		slices.SortFunc(infos, func(a, b storage.Info) int { return strings.Compare(a.Name, b.Name) })
		for _, info := range infos {
			if !yield(info, nil) {
				return
			}
		}
	}
}

func (s *Store) list(ctx context.Context, prefix, after string) (infos []storage.Info, err error) {
	opts := minio.ListObjectsOptions{Prefix: s.prefix + prefix, Recursive: true, FetchOwner: new(false)}
	if start := safeStart(prefix, after); start != "" {
		opts.StartAfter = s.prefix + start
	}
	err = s.retry(ctx, func(ctx context.Context) error {
		infos = infos[:0]
		for object := range s.client.ListObjectsIter(ctx, s.bucket, opts) {
			if object.Err != nil {
				return object.Err
			}
			if name := strings.TrimPrefix(object.Key, s.prefix); name > after && storage.CheckName(name) == nil {
				infos = append(infos, storage.Info{Name: name, Size: object.Size, ModTime: object.LastModified})
			}
		}
		return ctx.Err() // the client ends a cancelled listing as if it were whole
	})
	return infos, err
}

// safeStart returns a name a little before after, past which every server lists
// all that is past after; or "" to list from the beginning.
//
// A server that keeps real folders, as SeaweedFS does, sorts the folder "a"
// before "a.b" although "a/x" comes later, and can lose its way from a start in
// a subfolder. So the start stays short of the first byte that sorts with or
// before '/'. For a numbered log that costs up to ten names too many.
func safeStart(prefix, after string) string {
	if !strings.HasPrefix(after, prefix) {
		return ""
	}
	base := strings.LastIndexByte(prefix, '/') + 1
	if i := strings.IndexFunc(after[base:], func(r rune) bool { return r <= '/' }); i >= 0 {
		after = after[:base+i]
	}
	_, last := utf8.DecodeLastRuneInString(after)
	if start := after[:len(after)-last]; len(start) > len(prefix) {
		return start
	}
	return ""
}
