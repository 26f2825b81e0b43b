// Replica keeps one table in step with another by consuming its changes.
//
//	go run ./examples/replica [-follow] SOURCE REPLICA
//
// It can be killed at any moment and started again. Each commit of the source
// becomes one commit of the replica, so readers of the replica see only states
// that the source has had.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"

	"github.com/cowseg/cowseg/storage"
)

func main() {
	follow := flag.Bool("follow", false, "keep waiting for new commits")
	flag.Parse()
	if flag.NArg() != 2 {
		fmt.Fprintln(os.Stderr, "usage: replica [-follow] SOURCE REPLICA")
		os.Exit(2)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := replicate(ctx, storage.NewLocal(flag.Arg(0)), storage.NewLocal(flag.Arg(1)), *follow, os.Stdout)
	interrupted := errors.Is(err, context.Cause(ctx))
	stop()
	if err != nil && !interrupted {
		fmt.Fprintln(os.Stderr, "replica:", err)
		os.Exit(1)
	}
}
