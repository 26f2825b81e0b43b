package table_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"

	"github.com/cowseg/cowseg/block"
	"github.com/cowseg/cowseg/column"
	"github.com/cowseg/cowseg/storage"
	"github.com/cowseg/cowseg/table"
)

func ExampleScanner() {
	ctx := context.Background()
	schema := must(must(block.ParseSchema("sku string, qty int32")).WithKey("sku"))
	t := must(table.Create(ctx, storage.NewMemory(), table.Definition{Schema: schema}, table.Options{}))
	defer t.Close()
	stock := func(sku string, qty int64) {
		rows := must(block.FromRows(schema, []column.Value{column.StringValue(sku), column.IntValue(qty)}))
		defer rows.Release()
		load := must(t.Begin(ctx, table.LoadOptions{}))
		defer load.Close()
		if err := load.Write(ctx, rows.View()); err != nil {
			log.Fatal(err)
		}
		must(load.Commit(ctx))
	}

	token := table.Position{}.String() // what a consumer keeps between runs
	catchUp := func() {
		s := table.NewScanner(table.ScannerOptions{})
		defer s.Close()
		if err := s.Add(ctx, "stock", t, must(table.ParsePosition(token))); err != nil {
			log.Fatal(err)
		}
		for {
			b, err := s.Poll(ctx)
			if errors.Is(err, io.EOF) {
				return
			}
			if err != nil {
				log.Fatal(err)
			}
			for i, op := range b.Ops {
				row := b.Block.View().Row(i)
				fmt.Println(b.Commit.Version, op, row[0].Text(), row[1].Int())
			}
			b.Block.Release()
			token = b.Position.String()
		}
	}

	stock("bolt", 40)
	catchUp()
	stock("bolt", 25)
	catchUp()
	// Output:
	// 1 insert bolt 40
	// 2 update_preimage bolt 40
	// 2 update_postimage bolt 25
}
