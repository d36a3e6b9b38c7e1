// Command prefetch downloads what the tests need, so that its progress shows
// and no test waits for it.
package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"

	"respool/gpu/llama"
	"respool/internal/provision/localpg"
)

func main() {
	if err := prefetch(); err != nil {
		fmt.Fprintln(os.Stderr, "prefetch:", err)
		os.Exit(1)
	}
}

func prefetch() error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	if err := localpg.Install(ctx, os.Stderr); err != nil {
		return err
	}
	_, err := llama.Prepare(ctx, llama.Config{Model: llama.FallbackModel, Progress: os.Stderr})
	return err
}
