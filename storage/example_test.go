package storage_test

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log"

	"github.com/cowseg/cowseg/storage"
)

// A commit makes its data durable, then claims a name in the log.
func Example() {
	ctx := context.Background()
	var store storage.Store = storage.NewMemory() // or storage.NewLocal("orders")

	w, err := store.Create(ctx, "data/a")
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = w.Abort() }() // does nothing after a good Finish
	fmt.Fprint(w, "some rows")
	if err := w.Finish(); err != nil {
		log.Fatal(err)
	}

	fmt.Println("first commit:", store.PutIfAbsent(ctx, "log/1", []byte("add data/a")))
	err = store.PutIfAbsent(ctx, "log/1", []byte("add data/b"))
	fmt.Println("second lost the race:", errors.Is(err, fs.ErrExist))

	for info, err := range store.List(ctx, "", "") {
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(info.Name, info.Size)
	}
	// Output:
	// first commit: <nil>
	// second lost the race: true
	// data/a 9
	// log/1 10
}
