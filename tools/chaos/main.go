// Chaos runs a cluster of real processes under an ordered and a delayed load, both
// with dead letters. It harms the cluster again and again, and then counts what
// became of every message. It takes nsqd and nsqlookupd from its own folder.
//
// The exit status is 1 if a message was lost, reordered, early or stored when it
// should not have been, if the cluster did not recover, or if a process ended unasked.
// The logs and the data are then kept. A seed repeats the faults, but not their
// timing against the load.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"math/rand/v2"
	"os"
	"os/signal"
	"syscall"
	"time"

	"example.com/strand/internal/localcluster"
)

func main() {
	log.SetFlags(0)
	log.SetPrefix("chaos: ")
	o := options{out: os.Stdout}
	flag.DurationVar(&o.duration, "duration", time.Minute, "how long to go on making faults")
	flag.Uint64Var(&o.seed, "seed", 0, "chooses the faults (default: a random one)")
	flag.Parse()
	switch {
	case flag.NArg() > 0:
		log.Fatalf("unexpected argument %q", flag.Arg(0))
	case o.duration < time.Second:
		log.Fatal("--duration must be at least 1s")
	case o.seed == 0:
		o.seed = 1 + rand.Uint64N(1e9)
	}
	if err := runInNewFolder(o); err != nil {
		log.Fatal(err)
	}
}

func runInNewFolder(o options) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	o.programs = localcluster.ProgramsBeside(self)
	if o.dir, err = os.MkdirTemp("", "chaos-"); err != nil {
		return err
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	if err := run(ctx, o); err != nil {
		return fmt.Errorf("%w\nFAILED with --seed %d. The logs and the data are in %s", err, o.seed, o.dir)
	}
	return os.RemoveAll(o.dir)
}
