package deltalog

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"

	"github.com/cowseg/cowseg/storage"
)

// Neither JSON nor a Parquet footer notices a changed digit, so each file of
// the log holds a CRC-32C of all its other bytes, as eight hex digits.
const blankChecksum = "00000000"

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// checksum returns the checksum of data, leaving out its own place at data[at:].
func checksum(data []byte, at int) string {
	sum := crc32.Checksum(data[:at], castagnoli)
	return fmt.Sprintf("%08x", crc32.Update(sum, castagnoli, data[at+len(blankChecksum):]))
}

// seal fills in the blank checksum at data[at:].
func seal(data []byte, at int) { copy(data[at:], checksum(data, at)) }

func checkSeal(data []byte, at int) error {
	end := at + len(blankChecksum)
	if len(data) < end || string(data[at:end]) != checksum(data, at) {
		return errors.New("its checksum is wrong: it was cut short or changed")
	}
	return nil
}

// sealed are the JSON objects whose first field is their checksum.
type sealed interface{ labelRun | past | startFile }

// sealedStart is how such an object begins.
const sealedStart = `{"checksum":"`

// putSealed writes an object whose checksum is still blankChecksum.
func putSealed[T sealed](ctx context.Context, store storage.Store, name string, object T) error {
	data, err := json.Marshal(object)
	if err != nil {
		return err
	}
	seal(data, len(sealedStart))
	return store.Put(ctx, name, data)
}

func decodeSealed[T sealed](data []byte) (object T, err error) {
	if !bytes.HasPrefix(data, []byte(sealedStart)) {
		return object, errors.New("it is damaged or was not written by cowseg")
	}
	if err := checkSeal(data, len(sealedStart)); err != nil {
		return object, err
	}
	err = json.Unmarshal(data, &object)
	return object, err
}
