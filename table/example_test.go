package table_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/cowseg/cowseg/block"
	"github.com/cowseg/cowseg/column"
	"github.com/cowseg/cowseg/storage"
	"github.com/cowseg/cowseg/table"
)

func Example() {
	ctx := context.Background()
	schema := must(must(block.ParseSchema("sku string, qty int32")).WithKey("sku"))
	t := must(table.Create(ctx, storage.NewMemory(), table.Definition{Schema: schema}, table.Options{}))
	defer t.Close()

	stock := func(label, sku string, qty int64) error {
		rows := must(block.FromRows(schema, []column.Value{column.StringValue(sku), column.IntValue(qty)}))
		defer rows.Release()
		load, err := t.Begin(ctx, table.LoadOptions{Label: label})
		if err != nil {
			return err
		}
		defer load.Close()
		if err := load.Write(ctx, rows.View()); err != nil {
			return err
		}
		c, err := load.Commit(ctx)
		if err == nil {
			fmt.Printf("version %d: %d inserted, %d updated\n", c.Version, c.Inserted, c.Updated)
		}
		return err
	}
	if err := errors.Join(stock("monday", "bolt", 40), stock("tuesday", "bolt", 25)); err != nil {
		log.Fatal(err)
	}
	fmt.Println(stock("monday", "bolt", 40))

	for _, version := range []int64{1, table.Latest} {
		snapshot := must(t.SnapshotAt(ctx, version))
		for rows, err := range snapshot.Scan(ctx, table.ScanOptions{Columns: []string{"qty"}}) {
			if err != nil {
				log.Fatal(err)
			}
			fmt.Println("at version", snapshot.Version(), "qty is", rows.View().Column(0).Value(0).Int())
			rows.Release()
		}
		snapshot.Close()
	}
	// Output:
	// version 1: 1 inserted, 0 updated
	// version 2: 0 inserted, 1 updated
	// duplicate load: label "monday" was committed as version 1
	// at version 1 qty is 40
	// at version 2 qty is 25
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}
