// Nsqd is the Strand broker. See docs/configuration.md for its flags.
package main

import (
	"context"
	"log/slog"

	"example.com/strand/internal/cli"
	"example.com/strand/internal/node"
)

func main() {
	tuneRuntime()
	cli.Main(run)
}

func run(ctx context.Context, args []string) (exitCode int) {
	o := newOptions()
	return cli.Run(ctx, o.flags, o.parse(args), func(logger *slog.Logger) (cli.Server, error) {
		o.Broker.Logger, o.Settings = logger, o.flags
		return node.Start(ctx, o.Config)
	})
}
