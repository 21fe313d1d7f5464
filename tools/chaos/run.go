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
)

const (
	size            = 3 // lookupds, nodes and copies
	firstPartitions = 4

	topic        = "chaos"
	workChannel  = "work"
	auditChannel = "audit"
)

// setupPaths make both channels before the load. The audit reads in no order, so
// that it does not depend on what it checks.
var setupPaths = []string{
	"/channel/create?topic=" + topic + "&channel=" + workChannel,
	"/channel/create?topic=" + topic + "&channel=" + auditChannel,
	"/channel/setorder?topic=" + topic + "&channel=" + auditChannel + "&order=none",
}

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

	w := newWorkload(cluster.LookupAddresses(), logger)
	n := &nemesis{cluster: cluster, random: rand.New(rand.NewPCG(o.seed, 0)), stalls: w.stalls, out: o.out}
	err = w.run(ctx, func() error { return n.run(ctx, o.duration) })
	if ctx.Err() != nil {
		err = context.Cause(ctx) // whatever else failed followed from it
	}
	counts := w.checker.counts()
	return errors.Join(err, counts.verdict(), report(o.out, counts, w.stalls.byFault()))
}

func prepare(ctx context.Context, cluster *localcluster.Cluster) error {
	if err := cluster.CreateTopic(ctx, topic, firstPartitions, size, "orderedmulti=true"); err != nil {
		return err
	}
	for _, path := range setupPaths {
		if err := cluster.Post(ctx, path); err != nil {
			return err
		}
	}
	_, err := cluster.WaitStable(ctx)
	return err
}
