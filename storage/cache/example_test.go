package cache_test

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/cowseg/cowseg/storage"
	"github.com/cowseg/cowseg/storage/cache"
)

func Example() {
	ctx := context.Background()
	source := storage.NewMemory() // usually an *s3.Store
	if err := source.Put(ctx, "segment", make([]byte, 1000)); err != nil {
		log.Fatal(err)
	}

	dir, err := os.MkdirTemp("", "cache")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(dir)
	c, err := cache.Open(dir, cache.Options{Size: 1 << 30, MinFree: 1 << 20})
	if err != nil {
		log.Fatal(err)
	}
	defer c.Close()

	store := c.Wrap(source)
	for range 3 {
		if _, err := storage.ReadFile(ctx, store, "segment"); err != nil {
			log.Fatal(err)
		}
	}
	stats := c.Stats()
	fmt.Println("hits", stats.Hits, "misses", stats.Misses, "remote bytes", stats.RemoteBytes)
	// Output: hits 2 misses 1 remote bytes 1000
}
