package flush_test

import (
	"context"
	"fmt"
	"log"

	"github.com/cowseg/cowseg/block"
	"github.com/cowseg/cowseg/column"
	"github.com/cowseg/cowseg/flush"
	"github.com/cowseg/cowseg/segment"
	"github.com/cowseg/cowseg/storage"
)

func must[T any](v T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return v
}

// The manifest of this engine is a slice. examples/embed has a durable one.
func Example() {
	ctx, store := context.Background(), storage.NewMemory()
	schema := must(must(block.ParseSchema("id int64, name string")).WithKey("id"))
	pool, cache := flush.NewPool(flush.PoolOptions{}), segment.NewCache(store, 0)
	defer pool.Close()
	defer cache.Close()
	var manifest []flush.Segment

	put := func(id int64, name string) {
		history := flush.NewHistory(cache, schema, manifest, column.Value{})
		w := must(pool.NewWriter(flush.Options{Schema: schema, Store: store, History: history}))
		defer w.Close()
		rows := must(block.FromRows(schema, []column.Value{column.IntValue(id), column.StringValue(name)}))
		defer rows.Release()
		if err := w.Write(ctx, rows.View()); err != nil {
			log.Fatal(err)
		}
		res := must(w.Finish(ctx))

		w.Keep()
		var next []flush.Segment
		for _, s := range manifest {
			if deleted, hit := res.Bitmaps[s.Name]; hit {
				s.Deleted = deleted
			}
			next = append(next, s)
		}
		manifest = append(next, res.Segments...)
		fmt.Println(res.Inserted, "inserted,", res.Updated, "updated,", res.Changes[0].Records, "in the binlog")
	}
	put(1, "first")
	put(1, "second")
	// Output:
	// 1 inserted, 0 updated, 1 in the binlog
	// 0 inserted, 1 updated, 2 in the binlog
}
