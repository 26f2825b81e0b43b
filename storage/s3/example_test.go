package s3_test

import (
	"fmt"
	"log"

	"github.com/cowseg/cowseg/storage/s3"
)

// New sends no request. Hand the store to table.Open, or to a cache first.
func Example() {
	store, err := s3.New("s3://warehouse/orders", s3.Options{
		// Leave these out to use the AWS variables and shared files.
		Endpoint:  "http://127.0.0.1:8333",
		AccessKey: "key",
		SecretKey: "secret",
	})
	if err != nil {
		log.Fatal(err)
	}
	defer store.Close()
	fmt.Printf("%+v\n", store.Stats())
	// Output: {Requests:0 Retries:0 BytesReceived:0 BytesSent:0}
}
