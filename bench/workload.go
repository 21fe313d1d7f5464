package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"slices"
	"sync"
	"time"

	"example.com/strand/bench/internal/driver"
	"example.com/strand/bench/internal/failover"
	"example.com/strand/bench/internal/launch"
	"example.com/strand/bench/internal/load"
	"example.com/strand/internal/localcluster"
	"example.com/strand/internal/loopback"
)

const maxWarmUp = 500 * time.Millisecond

var (
	workloadTable = medians(rate, cpu, memory, p50, p99)
	outageTable   = table{{"median gap ms", gap, median}, {"worst gap ms", gap, slices.Max[[]float64]}, {"errors in all trials", failures, sum}}
)

// workload publishes and consumes, on any broker.
func workload(shape load.Shape) scenario {
	return scenario{rounds: everyRound, table: &workloadTable, run: func(ctx context.Context, st *stage) (measurement, error) {
		f, err := st.drive(ctx, shape, st.client)
		if err != nil || st.broker.Cluster == nil {
			return measurement{figures: f}, err
		}
		after, err := st.broker.Cluster.Stats(ctx)
		if err != nil {
			return measurement{}, err
		}
		return measurement{figures: f}, checkEpochs(st.settled, after.Partitions(driver.Queue))
	}}
}

// preloaded is a workload that publishes a whole backlog before it consumes.
func preloaded(shape load.Shape) scenario {
	return scenario{rounds: everyRound, table: &workloadTable, run: func(ctx context.Context, st *stage) (measurement, error) {
		sized := shape
		sized.Preload = uint64(st.sizes.backlog)
		return workload(sized).run(ctx, st)
	}}
}

// outage harms a cluster of Strand while it is published to.
func outage(shape load.Shape, fault failover.Fault) scenario {
	return scenario{rounds: everyTrial, table: &outageTable, run: func(ctx context.Context, st *stage) (measurement, error) {
		o, err := failover.Run(ctx, st.client, shape, patience, func(ctx context.Context) error {
			return fault(ctx, st.broker.Cluster, driver.Queue)
		})
		m := measurement{figures: figures{gap: millis(o.Gap), failures: float64(o.Errors)}}
		if o.FirstError != nil {
			m.notes = []string{fmt.Sprintf("the first error: %v", o.FirstError)}
		}
		return m, err
	}}
}

// checkEpochs fails if there was an election, which load alone must never cause.
func checkEpochs(before, after []localcluster.PartitionStats) error {
	if len(before) == 0 || len(after) != len(before) {
		return fmt.Errorf("the cluster listed %d partitions before the load and %d after it", len(before), len(after))
	}
	var errs []error
	for i, p := range before {
		if after[i].Epoch != p.Epoch {
			errs = append(errs, fmt.Errorf("an election under load: partition %d went from epoch %d to %d", p.Partition, p.Epoch, after[i].Epoch))
		}
	}
	return errors.Join(errs...)
}

// drive runs a workload once.
func (st *stage) drive(ctx context.Context, shape load.Shape, client load.Client) (figures, error) {
	var (
		before, after                   launch.Usage
		beforeErr, afterErr, profileErr error
		profiling                       sync.WaitGroup
	)
	result, err := load.Run(ctx, shape, client, load.Options{
		WarmUp: min(st.duration/4, maxWarmUp), Duration: st.duration, Patience: patience,
		Started: func() {
			if st.profile != "" {
				profiling.Go(func() { profileErr = saveProfile(ctx, st.broker, st.duration, st.profile) })
			}
			before, beforeErr = st.broker.Usage()
		},
		Finished: func() { after, afterErr = st.broker.Usage() },
	}, func() { _ = st.broker.Stop() }) // runRound gets its result again
	profiling.Wait()
	if err != nil {
		return nil, err
	}
	count := float64(result.Messages)
	f := figures{messages: count, elapsed: result.Elapsed.Seconds(), rate: count / result.Elapsed.Seconds()}
	f.setUnlessZero(cpu, micros(after.CPU-before.CPU)/count)
	f.setUnlessZero(memory, float64(after.PeakBytes)/1e6)
	f.setUnlessZero(p50, micros(result.P50))
	f.setUnlessZero(p99, micros(result.P99))
	f.setUnlessZero(rest, micros(result.MeanRest))
	f.setUnlessZero(repeats, float64(result.Repeats))
	f.setUnlessZero(keysAtOnce, float64(result.PeakKeys))
	return f, errors.Join(beforeErr, afterErr, profileErr)
}

// saveProfile takes a cluster's from the leader of the first partition.
func saveProfile(ctx context.Context, broker *launch.Broker, duration time.Duration, path string) error {
	ctx, cancel := context.WithTimeout(ctx, duration+patience)
	defer cancel()
	seconds := max(1, int(duration.Seconds()))
	address := broker.Nodes[0].HTTP
	if broker.Cluster != nil {
		leader, err := broker.Cluster.LeaderOf(ctx, driver.Queue, 0)
		if err != nil {
			return fmt.Errorf("--profile-broker: %w", err)
		}
		address = leader.HTTPAddress
	}
	profile, err := loopback.Call(ctx, http.MethodGet, address, fmt.Sprintf("/debug/pprof/profile?seconds=%d", seconds))
	if err != nil {
		return fmt.Errorf("--profile-broker: %w", err)
	}
	return os.WriteFile(path, profile, 0o644)
}
