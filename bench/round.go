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

	"example.com/strand/bench/internal/launch"
	"example.com/strand/bench/internal/load"
)

const (
	maxWarmUp = 500 * time.Millisecond
	patience  = 30 * time.Second
)

// measurement is one round of one system.
type measurement struct {
	load.Result
	launch.Usage
}

func (m measurement) figures() figures {
	micros := func(d time.Duration) float64 { return float64(d) / float64(time.Microsecond) }
	return figures{
		rate:   float64(m.Messages) / m.Elapsed.Seconds(),
		cpu:    micros(m.CPU) / float64(m.Messages),
		memory: float64(m.PeakBytes) / 1e6,
		p50:    micros(m.P50),
		p99:    micros(m.P99),
	}
}

func (m measurement) String() string {
	parts := []string{fmt.Sprintf("%d messages in %.2f s", m.Messages, m.Elapsed.Seconds())}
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
	m, err := measure(ctx, broker, r.shape, s, o.duration, profile)
	stopErr := broker.Stop()
	if err != nil {
		err = broker.Explain(err)
	}
	return m, errors.Join(err, stopErr)
}

func measure(ctx context.Context, broker *launch.Broker, shape load.Shape, s system, duration time.Duration, profile string) (measurement, error) {
	setup, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	client, err := s.driver(setup, broker)
	if err != nil {
		return measurement{}, fmt.Errorf("create the queue: %w", err)
	}
	runtime.GC() // so that no system pays for the last one's garbage

	var (
		m                               measurement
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

func saveProfile(ctx context.Context, broker *launch.Broker, duration time.Duration, path string) error {
	ctx, cancel := context.WithTimeout(ctx, duration+patience)
	defer cancel()
	seconds := max(1, int(duration.Seconds()))
	profile, err := launch.Call(ctx, http.MethodGet, broker.HTTP, fmt.Sprintf("/debug/pprof/profile?seconds=%d", seconds))
	if err != nil {
		return fmt.Errorf("--profile-broker: %w", err)
	}
	return os.WriteFile(path, profile, 0o644)
}
