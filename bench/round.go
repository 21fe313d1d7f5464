package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"time"

	"example.com/strand/bench/internal/driver"
	"example.com/strand/bench/internal/failover"
	"example.com/strand/bench/internal/launch"
	"example.com/strand/bench/internal/load"
	"example.com/strand/internal/localcluster"
	"example.com/strand/internal/loopback"
)

const (
	maxWarmUp    = 500 * time.Millisecond
	patience     = 30 * time.Second
	setupTimeout = 2 * time.Minute
)

// measurement is one round of one system.
type measurement struct {
	load.Result
	launch.Usage
	failover.Outage // alone, in a row with a fault
}

func (m measurement) figures() figures {
	micros := func(d time.Duration) float64 { return float64(d) / float64(time.Microsecond) }
	if m.Gap > 0 {
		return figures{gap: micros(m.Gap) / 1000, failures: float64(m.Errors)}
	}
	return figures{
		rate:   float64(m.Messages) / m.Elapsed.Seconds(),
		cpu:    micros(m.CPU) / float64(m.Messages),
		memory: float64(m.PeakBytes) / 1e6,
		p50:    micros(m.P50),
		p99:    micros(m.P99),
	}
}

func (m measurement) String() string {
	var parts []string
	if m.Messages > 0 {
		parts = append(parts, fmt.Sprintf("%d messages in %.2f s", m.Messages, m.Elapsed.Seconds()))
	}
	for i, value := range m.figures() {
		if value > 0 {
			parts = append(parts, fmt.Sprintf("%s %s", metric(i).format(value), metricStyles[i].title))
		}
	}
	if m.MeanRest > 0 {
		parts = append(parts, fmt.Sprintf("timers took %v", m.MeanRest.Round(time.Microsecond)))
	}
	if m.Repeats > 0 {
		parts = append(parts, fmt.Sprintf("%d repeats", m.Repeats))
	}
	if m.FirstError != nil {
		parts = append(parts, fmt.Sprintf("the first error: %v", m.FirstError))
	}
	return strings.Join(parts, ", ")
}

// runRound measures one system on a broker of its own.
func runRound(ctx context.Context, o options, r row, s system, round int) (measurement, error) {
	broker, err := launch.Start(ctx, s.recipe, o.paths[s.program], o.dataDir)
	if err != nil {
		return measurement{}, err
	}
	var profile string
	if o.profileDir != "" && s.program == strandProgram {
		profile = filepath.Join(o.profileDir, fmt.Sprintf("%s-%s-%d.prof", r.name, s.name, round))
	}
	m, err := measure(ctx, broker, r, s, o.duration, profile)
	stopErr := broker.Stop()
	if err != nil {
		err = broker.Explain(err)
	}
	return m, errors.Join(err, stopErr)
}

func measure(ctx context.Context, broker *launch.Broker, r row, s system, duration time.Duration, profile string) (m measurement, err error) {
	setup, cancel := context.WithTimeout(ctx, setupTimeout)
	defer cancel()
	client, err := s.driver(setup, broker)
	if err != nil {
		return m, fmt.Errorf("create the queue: %w", err)
	}
	runtime.GC() // so that no system pays for the last one's garbage
	if broker.Cluster == nil {
		return measureLoad(ctx, broker, client, r.shape, s, duration, profile)
	}

	before, err := broker.Cluster.WaitStable(setup)
	if err != nil {
		return m, err
	}
	if r.fault != nil {
		m.Outage, err = failover.Run(ctx, client, r.shape, patience, func(ctx context.Context) error {
			return r.fault(ctx, broker.Cluster, driver.Queue)
		})
		return m, err
	}
	if m, err = measureLoad(ctx, broker, client, r.shape, s, duration, profile); err != nil {
		return m, err
	}
	after, err := broker.Cluster.Stats(ctx)
	if err != nil {
		return m, err
	}
	return m, checkEpochs(before.Partitions(driver.Queue), after.Partitions(driver.Queue))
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

func measureLoad(ctx context.Context, broker *launch.Broker, client load.Client, shape load.Shape, s system, duration time.Duration, profile string) (m measurement, err error) {
	var (
		before                          launch.Usage
		beforeErr, afterErr, profileErr error
		profiling                       sync.WaitGroup
	)
	m.Result, err = load.Run(ctx, shape, client, load.Options{
		WarmUp: min(duration/4, maxWarmUp), Duration: duration, Patience: patience,
		Started: func() {
			if profile != "" {
				profiling.Go(func() { profileErr = saveProfile(ctx, broker, duration, profile) })
			}
			before, beforeErr = broker.Usage()
		},
		Finished: func() { m.Usage, afterErr = broker.Usage() },
	}, func() { _ = broker.Stop() }) // runRound gets its result again
	profiling.Wait()
	if err != nil {
		return m, err
	}
	if s.maxKeys > 0 && m.PeakKeys > s.maxKeys {
		return m, fmt.Errorf("order violated: %d keys were handled at once, but the channel's order allows %d", m.PeakKeys, s.maxKeys)
	}
	m.CPU -= before.CPU
	return m, errors.Join(beforeErr, afterErr, profileErr)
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
