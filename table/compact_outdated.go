package table

import (
	"context"
	"errors"
	"slices"

	"github.com/cowseg/cowseg/internal/parallel"
	"github.com/cowseg/cowseg/table/internal/versions"
)

// outdatedSegments returns the paths of those of v's segments that hold a dropped column or lack an
// index. Only their footers tell, and it reads them only if the table has had either.
func (t *Table) outdatedSegments(ctx context.Context, v *versions.Version) (map[string]bool, error) {
	if len(v.Def.Former)+len(v.Def.Indexes)+len(v.Def.Blooms) == 0 {
		return nil, nil
	}
	segments := slices.Collect(v.Segments())
	isOutdated := make([]bool, len(segments))
	err := parallel.Each(ctx, len(segments), versions.StoreParallelism, func(ctx context.Context, i int) error {
		r, err := t.cache.Open(ctx, segments[i].Path)
		if err != nil {
			err = t.explain(ctx, v, err)
			// If another handle has vacuumed it, a merge of it finds that out, and goes on from a later version.
			isOutdated[i] = errors.Is(err, ErrExpired)
			if isOutdated[i] {
				return nil
			}
			return err
		}
		isOutdated[i] = v.Def.HasDroppedColumn(r) || v.Def.LacksIndex(r)
		return r.Close()
	})
	if err != nil {
		return nil, err
	}
	outdated := map[string]bool{}
	for i, s := range segments {
		if isOutdated[i] {
			outdated[s.Path] = true
		}
	}
	return outdated, nil
}
