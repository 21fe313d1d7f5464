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
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"example.com/strand/internal/localcluster"
	"example.com/strand/internal/workload"
)

const (
	size            = 3 // lookupds, nodes and copies
	firstPartitions = 4

	orderedTopic = "ordered"
	plainTopic   = "plain"
	// Delays up to indexThreshold wait in memory.
	indexThreshold = 2 * time.Second
	// longestDelay outlasts several faults. A short run has less, so that it ends sooner.
	longestDelay = 20 * time.Second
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
		NodeFlags: []string{"--max-bytes-per-file=64KiB", "--req-to-end-threshold=" + indexThreshold.String()}, Died: fail,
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
	config := workload.Config{
		Topic: orderedTopic, Lookups: cluster.LookupAddresses(), Producers: 4, Keys: 128, Rate: 1000, Rejects: true,
		PubTimeout: pubTimeout, Logger: logger, Waited: stalls.waited,
	}
	ordered, err := workload.Start(ctx, config)
	if err != nil {
		return err
	}
	defer ordered.Close()
	config.Topic, config.Producers, config.Keys, config.Rate, config.AuditAtOnce = plainTopic, 2, 32, 400, true
	config.Delays = []time.Duration{indexThreshold, min(max(o.duration/4, 2*indexThreshold), longestDelay)}
	plain, err := workload.Start(ctx, config)
	if err != nil {
		return err
	}
	defer plain.Close()

	n := &nemesis{cluster: cluster, random: rand.New(rand.NewPCG(o.seed, 0)), stalls: stalls, out: o.out}
	if err = n.run(ctx, o.duration); err == nil {
		var finishes errgroup.Group
		finishes.Go(ordered.Finish)
		finishes.Go(plain.Finish)
		err = finishes.Wait()
	}
	if ctx.Err() != nil {
		err = context.Cause(ctx) // whatever else failed followed from it
	}
	ofOrdered, ofPlain := ordered.Counts(), plain.Counts()
	return errors.Join(err, verdict(orderedTopic, ofOrdered), verdict(plainTopic, ofPlain), report(o.out, ofOrdered, ofPlain, stalls.byFault()))
}

func verdict(topic string, c workload.Counts) error {
	if err := c.Verdict(); err != nil {
		return fmt.Errorf("on the %s topic %w", topic, err)
	}
	return nil
}

func prepare(ctx context.Context, cluster *localcluster.Cluster) error {
	if err := cluster.CreateTopic(ctx, orderedTopic, firstPartitions, size, "orderedmulti=true"); err != nil {
		return err
	}
	// Long delays outlive their segments, so a replica that is rebuilt needs the leader's index.
	if err := cluster.CreateTopic(ctx, plainTopic, size, size, "retention=1s"); err != nil {
		return err
	}
	for _, path := range slices.Concat(workload.SetupPaths(orderedTopic), workload.SetupPaths(plainTopic)) {
		if err := cluster.Post(ctx, path); err != nil {
			return err
		}
	}
	_, err := cluster.WaitStable(ctx)
	return err
}
