package block_test

import (
	"fmt"
	"log"

	"github.com/cowseg/cowseg/block"
	"github.com/cowseg/cowseg/column"
)

// A block is built a column at a time, with no need for Arrow.
func Example() {
	schema, err := block.ParseSchema("id int64 not null, price float64")
	if err != nil {
		log.Fatal(err)
	}
	m := block.New(schema)
	defer m.Release()
	column.AppendValues[int64](m.Edit().Column(0), 1, 2)
	column.AppendValues(m.Edit().Column(1), 9.5)
	m.Edit().Column(1).AppendNulls(1)
	b, err := m.Freeze()
	if err != nil {
		log.Fatal(err)
	}
	defer b.Release()

	fmt.Println(b.View().Row(0), b.View().Row(1))
	// Output: [1 9.5] [2 NULL]
}
