// Nsqd is the Strand broker. See docs/configuration.md for its flags.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"syscall"

	"example.com/strand/internal/node"
)

const (
	exitFailure = 1
	exitUsage   = 2
)

func main() {
	tuneRuntime()
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, syscall.SIGINT)
	context.AfterFunc(ctx, stop) // a second signal ends the process at once
	os.Exit(run(ctx, os.Args[1:]))
}

func run(ctx context.Context, args []string) (exitCode int) {
	o := newOptions()
	switch err := o.parse(args); {
	case errors.Is(err, flag.ErrHelp):
		fmt.Print(o.usage())
		return 0
	case err != nil:
		return refuse(err)
	case o.version:
		fmt.Printf("nsqd v%s (Strand)\n", node.Version)
		return 0
	}

	logger := slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: o.logLevel}))
	o.Broker.Logger = logger
	n, err := node.Start(ctx, o.Config)
	switch {
	case errors.Is(err, node.ErrConfig):
		return refuse(err)
	case errors.Is(err, context.Canceled):
		logger.Info("stopped while starting")
		return 0
	case err != nil:
		logger.Error("cannot start", "error", err)
		return exitFailure
	}

	select {
	case <-ctx.Done():
		logger.Info("stopping")
	case err = <-n.Failed():
	}
	if err := errors.Join(err, n.Close()); err != nil {
		logger.Error("stopped with an error", "error", err)
		return exitFailure
	}
	logger.Info("stopped")
	return 0
}

func refuse(err error) (exitCode int) {
	fmt.Fprintf(os.Stderr, "nsqd: %v\nRun nsqd --help for the flags.\n", err)
	return exitUsage
}
