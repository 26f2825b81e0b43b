// Quickstart is the example of the README: two loads into a table, and their changes.
package main

import (
	"context"
	"fmt"
	"log"

	"github.com/cowseg/cowseg/block"
	"github.com/cowseg/cowseg/column"
	"github.com/cowseg/cowseg/storage"
	"github.com/cowseg/cowseg/table"
)

func main() {
	ctx, store := context.Background(), storage.NewMemory() // or storage.NewLocal(dir)
	schema := must(must(block.ParseSchema("id int64, city string")).WithKey("id"))
	t := must(table.Create(ctx, store, table.Definition{Schema: schema}, table.Options{}))
	defer t.Close()

	for _, city := range []string{"Oslo", "Lima"} {
		rows := must(block.FromRows(schema, []column.Value{column.IntValue(1), column.StringValue(city)}))
		defer rows.Release()
		load := must(t.Begin(ctx, table.LoadOptions{}))
		defer load.Close()
		check(load.Write(ctx, rows.View()))
		must(load.Commit(ctx))
	}

	changes := table.NewScanner(table.ScannerOptions{})
	defer changes.Close()
	check(changes.Add(ctx, "cities", t, table.Since(1)))
	batch := must(changes.Poll(ctx))
	defer batch.Block.Release()
	fmt.Println(batch.Block.View().Row(0)) // [1 "Oslo" "update_preimage" 2]
	fmt.Println(batch.Block.View().Row(1)) // [1 "Lima" "update_postimage" 2]
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func must[T any](v T, err error) T {
	check(err)
	return v
}
