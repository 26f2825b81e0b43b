package main

import (
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/cowseg/cowseg/storage"
)

// storeFlags adds the flags of every command that takes a TABLE.
func (a *app) storeFlags(*cobra.Command) {}

// openStore returns the store that a TABLE argument names, and a function to
// call when done with it.
func (a *app) openStore(_ *cobra.Command, location string) (storage.Store, func() error, error) {
	if location == "" || location == "-" || strings.Contains(location, "://") {
		return nil, nil, usageErrorf("%q is not a table: name a folder", location)
	}
	if info, err := os.Stat(location); err == nil && !info.IsDir() {
		return nil, nil, fmt.Errorf("%s is a file, but a table is a folder: the table comes first on the command line", location)
	}
	return storage.NewLocal(location), func() error { return nil }, nil
}
