package memtable_test

import (
	"fmt"
	"log"

	"github.com/cowseg/cowseg/block"
	"github.com/cowseg/cowseg/column"
	"github.com/cowseg/cowseg/memtable"
)

func must[T any](v T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return v
}

func Example() {
	schema := must(must(block.ParseSchema("id int64, name string")).WithKey("id"))
	row := func(id int64, name string) []column.Value {
		return []column.Value{column.IntValue(id), column.StringValue(name)}
	}
	rows := must(block.FromRows(schema, row(2, "old"), row(1, "one"), row(2, "new")))
	defer rows.Release()

	m := memtable.New(schema)
	if err := m.Apply(rows.View(), nil); err != nil {
		log.Fatal(err)
	}
	sorted := m.Sort(column.Value{})
	defer sorted.Release()
	selection := must(sorted.Select([]uint32{0, 1}))
	defer selection.Release()
	b := must(selection.Block())
	defer b.Release()

	fmt.Println(b.View().Row(0), b.View().Row(1))
	// Output: [1 "one"] [2 "new"]
}
