package ingest

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/cowseg/cowseg/block"
	"github.com/cowseg/cowseg/cmd/cowseg/internal/input"
)

// ReadKeys returns the encoded keys that the files list, and is not nil if there are none. The
// files are read as those of a load are, and their other columns are passed over.
func ReadKeys(ctx context.Context, files *Files, schema *block.Schema) ([][]byte, error) {
	keyColumns, err := schema.Project(schema.KeyNames()...)
	if err != nil {
		return nil, err
	}
	keys := [][]byte{}
	for _, source := range files.sources(ctx, false) {
		keys, err = appendKeys(ctx, keys, source, schema, keyColumns)
		var bad *input.Error
		if errors.As(err, &bad) {
			bad.Hint = "" // it names flags of load
			return nil, fmt.Errorf("%w (a file of keys names its columns: %s)", bad, strings.Join(schema.KeyNames(), ", "))
		}
		if err != nil {
			return nil, err
		}
	}
	return keys, nil
}

func appendKeys(ctx context.Context, keys [][]byte, source input.Source, schema, keyColumns *block.Schema) ([][]byte, error) {
	file, err := source.OpenFor(keyColumns, input.Options{IgnoreUnknown: true})
	if err != nil {
		return nil, err
	}
	defer file.Close()
	for batch, err := range file.Batches(ctx) {
		if err != nil {
			return nil, err
		}
		encoded, err := schema.EncodeKeys(batch.Rows)
		if err != nil {
			return nil, err
		}
		keys = append(keys, encoded...)
	}
	return keys, nil
}
