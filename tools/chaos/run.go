package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"math/rand/v2"
	"os"
	"path/filepath"
	"time"

	"example.com/strand/internal/localcluster"
	"example.com/strand/internal/workload"
)

const (
	size            = 3 // lookupds, nodes and copies
	firstPartitions = 4

	topic = "chaos"
	// pubTimeout is below the longest fault, so that some publishes fail.
	pubTimeout = 3 * time.Second
)

type options struct {
	programs localcluster.Programs
	dir      string
	duration time.Duration
	seed     uint64
	out      io.Writer
}

// run writes the faults as they happen and then the counts to o.out.
func run(ctx context.Context, o options) error {
	fmt.Fprintf(o.out, "seed %d\n", o.seed)
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	cluster, err := localcluster.Start(ctx, localcluster.Config{
		Programs: o.programs, Dir: o.dir, Lookupds: size, Nodes: size, Proxied: true,
		NodeFlags: []string{"--max-bytes-per-file=128KiB"}, Died: fail,
	})
	if err != nil {
		return err
	}
	defer cluster.Close()
	if err := prepare(ctx, cluster); err != nil {
		return err
	}
	logFile, err := os.Create(filepath.Join(o.dir, "clients"+localcluster.LogSuffix))
	if err != nil {
		return err
	}
	defer logFile.Close()
	logger := slog.New(slog.NewTextHandler(logFile, nil))

	stalls := newStalls()
	load, err := workload.Start(ctx, workload.Config{
		Topic: topic, Lookups: cluster.LookupAddresses(), Producers: 4, Keys: 128, Rate: 1000,
		PubTimeout: pubTimeout, Logger: logger, Waited: stalls.waited,
	})
	if err != nil {
		return err
	}
	defer load.Close()
	n := &nemesis{cluster: cluster, random: rand.New(rand.NewPCG(o.seed, 0)), stalls: stalls, out: o.out}
	if err = n.run(ctx, o.duration); err == nil {
		err = load.Finish()
	}
	if ctx.Err() != nil {
		err = context.Cause(ctx) // whatever else failed followed from it
	}
	counts := load.Counts()
	return errors.Join(err, counts.Verdict(), report(o.out, counts, stalls.byFault()))
}

func prepare(ctx context.Context, cluster *localcluster.Cluster) error {
	if err := cluster.CreateTopic(ctx, topic, firstPartitions, size, "orderedmulti=true"); err != nil {
		return err
	}
	for _, path := range workload.SetupPaths(topic) {
		if err := cluster.Post(ctx, path); err != nil {
			return err
		}
	}
	_, err := cluster.WaitStable(ctx)
	return err
}
