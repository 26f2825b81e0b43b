package column_test

import (
	"fmt"
	"log"

	"github.com/cowseg/cowseg/column"
)

// A change made through one handle never shows through another.
func Example() {
	m := column.New(column.Int64.Type())
	column.AppendValues[int64](m.Edit(), 1, 2, 3)
	before, err := m.Freeze()
	if err != nil {
		log.Fatal(err)
	}
	defer before.Release()

	m = before.Share().Mutate()
	column.SetAt[int64](m.Edit(), 0, 10) // copies the values, since before shares them
	after, err := m.Freeze()
	if err != nil {
		log.Fatal(err)
	}
	defer after.Release()

	fmt.Println(before.View().Value(0), after.View().Value(0))
	// Output: 1 10
}
