// Orders sends a file of order events through Strand, and checks that every
// order's events finish in the sequence of the file. Some handlers fail on
// purpose, and the broker may be killed and restarted while it runs.
//
//	go run ./examples/orders
//	go run ./examples/orders --generate 200000 | go run ./examples/orders -
package main

import (
	"bytes"
	"context"
	_ "embed"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"time"
)

//go:embed events.jsonl
var sample []byte

type options struct {
	lookup, topic      string
	writers, handlers  int
	failShare          float64
	seed               uint64
	work               time.Duration
	patience, progress time.Duration
	generate           int
	file               string
}

func main() {
	os.Exit(run(context.Background(), os.Args[1:], os.Stdin, os.Stdout, os.Stderr))
}

func run(ctx context.Context, args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	opt, err := parseFlags(args, stderr)
	switch {
	case errors.Is(err, flag.ErrHelp):
		return 0
	case err != nil:
		return 2
	case opt.generate > 0:
		err = generate(stdout, opt.generate, opt.seed)
	case opt.file == "":
		err = check(ctx, opt, bytes.NewReader(sample), stdout, stderr)
	case opt.file == "-":
		err = check(ctx, opt, stdin, stdout, stderr)
	default:
		var f *os.File
		if f, err = os.Open(opt.file); err == nil {
			defer f.Close()
			err = check(ctx, opt, f, stdout, stderr)
		}
	}
	if err != nil {
		fmt.Fprintln(stderr, "orders:", err)
		return 1
	}
	return 0
}

// parseFlags has already written any error that it returns to stderr.
func parseFlags(args []string, stderr io.Writer) (options, error) {
	var opt options
	flags := flag.NewFlagSet("orders", flag.ContinueOnError)
	flags.SetOutput(stderr)
	flags.Usage = func() {
		fmt.Fprint(stderr, "Usage: orders [flags] [FILE]\n\n"+
			"FILE holds one JSON object per line, each with an order_id. \"-\" is standard\n"+
			"input. With no FILE, a small sample is used.\n\n")
		flags.PrintDefaults()
	}
	flags.StringVar(&opt.lookup, "lookup", "127.0.0.1:4161", "the broker's lookup `address`")
	flags.StringVar(&opt.topic, "topic", "order-events", "the topic, which one run at a time may use")
	flags.IntVar(&opt.writers, "writers", 64, "publishing goroutines")
	flags.IntVar(&opt.handlers, "handlers", 64, "handling goroutines")
	flags.Float64Var(&opt.failShare, "fail", 0.05, "the `share` of attempts that fail, from 0 to below 1")
	flags.Uint64Var(&opt.seed, "seed", 1, "picks the attempts that fail, and the generated events")
	flags.DurationVar(&opt.work, "work", time.Millisecond, "how long a handler takes")
	flags.DurationVar(&opt.patience, "patience", 2*time.Minute, "how long to wait for a broker that went away")
	flags.DurationVar(&opt.progress, "progress", time.Second, "how often to show progress")
	flags.IntVar(&opt.generate, "generate", 0, "write `N` sample events to standard output, and exit")
	if err := flags.Parse(args); err != nil {
		return opt, err
	}
	opt.file = flags.Arg(0)

	generating := false
	flags.Visit(func(f *flag.Flag) { generating = generating || f.Name == "generate" })
	var err error
	switch {
	case flags.NArg() > 1:
		err = errors.New("give at most one FILE, after the flags")
	case generating && (opt.generate < 1 || opt.file != ""):
		err = errors.New("--generate must be at least 1, and takes no FILE")
	case opt.writers < 1 || opt.handlers < 1:
		err = errors.New("--writers and --handlers must be at least 1")
	case !(opt.failShare >= 0 && opt.failShare < 1):
		err = errors.New("--fail must be from 0 to below 1")
	case opt.patience <= 0 || opt.progress <= 0:
		err = errors.New("--patience and --progress must be above zero")
	}
	if err != nil {
		fmt.Fprintln(stderr, "orders:", err)
	}
	return opt, err
}
