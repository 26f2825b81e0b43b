package verify

import (
	"context"

	"github.com/cowseg/cowseg/block"
	"github.com/cowseg/cowseg/flush"
	"github.com/cowseg/cowseg/internal/schemachange"
	"github.com/cowseg/cowseg/segment"
	"github.com/cowseg/cowseg/table/internal/deltalog"
)

// needsPlacing reports whether a file that the log puts in this tablet could hold rows of another.
func (c *verifier) needsPlacing(tablet flush.Tablet) bool {
	return c.newest.Def.Divided() || tablet != flush.Tablet{}
}

// checkRowsLieIn fails unless all of rows, which are from the file at path, belong to tablet.
func (c *verifier) checkRowsLieIn(tablet flush.Tablet, path string, rows block.View) error {
	if !c.needsPlacing(tablet) {
		return nil
	}
	def := c.newest.Def
	actual, err := def.Layout.Tablets(def.Schema, rows)
	if err != nil {
		return err
	}
	for _, t := range actual {
		if t != tablet {
			return deltalog.Corruption(path, "the log puts it in tablet %v, but it has a row of tablet %v", tablet, t)
		}
	}
	return nil
}

// checkSegmentLiesInItsTablet reads the columns that rows are routed by, in hidden rows too.
func (c *verifier) checkSegmentLiesInItsTablet(ctx context.Context, f *deltalog.File, r *segment.Reader) error {
	if !c.needsPlacing(f.Tablet) {
		return nil
	}
	def := c.newest.Def

	// Tombstones cannot be scanned, but the key bounds cover them.
	if c.newest.Keyed() {
		bounds, err := decodeKeysAs(def.Schema, r.Schema(), f.MinKey, f.MaxKey)
		if err != nil {
			return deltalog.Corruption(f.Path, "its least and greatest keys: %w", err)
		}
		defer bounds.Release()
		if err := c.checkRowsLieIn(f.Tablet, f.Path, bounds.View()); err != nil {
			return err
		}
	}
	for b, err := range r.Scan(ctx, segment.ScanOptions{Schema: def.Schema, Columns: def.RoutingColumns()}) {
		if err != nil {
			return err
		}
		err := c.checkRowsLieIn(f.Tablet, f.Path, b.View())
		b.Release()
		if err != nil {
			return err
		}
	}
	return nil
}

// decodeKeysAs returns keys of a file with the schema stored as rows of the table's key.
func decodeKeysAs(table, stored *block.Schema, keys ...[]byte) (*block.Block, error) {
	keys, err := schemachange.Keys(keys, stored, table)
	if err != nil {
		return nil, err
	}
	return table.DecodeKeys(keys)
}
