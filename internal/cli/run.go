// Package cli is what the servers' programs share: flags, the config file,
// logging, signals and exit codes.
package cli

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"syscall"

	"example.com/strand/internal/daemon"
)

// Exit codes, besides zero.
const (
	ExitFailure = 1
	ExitUsage   = 2
)

// Main exits with the code that run returns. SIGTERM or SIGINT ends run's context.
func Main(run func(ctx context.Context, args []string) (exitCode int)) {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, syscall.SIGINT)
	context.AfterFunc(ctx, stop) // a second signal ends the process at once
	args := os.Args[1:]
	os.Args = os.Args[:1] // which /debug/pprof/cmdline serves, and NSQ has flags for passwords
	os.Exit(run(ctx, args))
}

// Server is a program that has started.
type Server interface {
	Failed() <-chan error
	Close() error
}

// Run starts a server, unless parsed (the outcome of reading f) forbids it, and
// closes it when it fails or ctx ends.
func Run(ctx context.Context, f *Flags, parsed error, start func(*slog.Logger) (Server, error)) (exitCode int) {
	switch {
	case errors.Is(parsed, flag.ErrHelp):
		fmt.Print(f.usage())
		return 0
	case parsed != nil:
		return f.refuse(parsed)
	case f.version:
		fmt.Printf("%s v%s (Strand)\n", f.Name(), daemon.Version)
		return 0
	}

	logger := slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: &f.level}))
	// Whatever the level: it may come from the very file that these lines are about.
	f.report(slog.New(slog.NewTextHandler(os.Stderr, nil)))
	server, err := start(logger)
	switch {
	case errors.Is(err, daemon.ErrConfig):
		return f.refuse(err)
	case errors.Is(err, context.Canceled):
		logger.Info("stopped while starting")
		return 0
	case err != nil:
		logger.Error("cannot start", "error", err)
		return ExitFailure
	}

	select {
	case <-ctx.Done():
		logger.Info("stopping")
	case err = <-server.Failed():
	}
	if err := errors.Join(err, server.Close()); err != nil {
		logger.Error("stopped with an error", "error", err)
		return ExitFailure
	}
	logger.Info("stopped")
	return 0
}

func (f *Flags) refuse(err error) (exitCode int) {
	fmt.Fprintf(os.Stderr, "%s: %v\nRun %[1]s --help for the flags.\n", f.Name(), err)
	return ExitUsage
}
