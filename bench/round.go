package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"

	"example.com/strand/bench/internal/driver"
	"example.com/strand/bench/internal/launch"
	"example.com/strand/bench/internal/load"
	"example.com/strand/internal/localcluster"
)

const (
	patience     = 30 * time.Second
	setupTimeout = 2 * time.Minute
)

// scenario is what a row does to each of its systems.
type scenario struct {
	// run fails on a wrong answer, and not on a slow one.
	run    func(context.Context, *stage) (measurement, error)
	rounds func(options) int
	table  *table
}

func everyRound(o options) int { return o.rounds }
func everyTrial(o options) int { return o.trials }
func once(options) int         { return 1 }

// stage is a fresh broker, with its queue made, on which a scenario runs.
type stage struct {
	options
	broker  *launch.Broker
	client  load.Client
	settled []localcluster.PartitionStats // of a cluster of Strand, before the scenario
	profile string                        // where to save one, if anywhere
}

// measurement is one round of one system.
type measurement struct {
	figures figures
	notes   []string
}

func (m measurement) String() string {
	var parts []string
	for _, metric := range slices.Sorted(maps.Keys(m.figures)) {
		parts = append(parts, fmt.Sprintf("%s %v", m.figures.cell(metric), metric))
	}
	return strings.Join(append(parts, m.notes...), ", ")
}

// runRound measures one system on a broker of its own.
func runRound(ctx context.Context, o options, r row, s system, round int) (m measurement, err error) {
	broker, err := launch.Start(ctx, s.recipe, o.paths[s.program], o.dataDir)
	if err != nil {
		return m, err
	}
	st := &stage{options: o, broker: broker}
	if o.profileDir != "" && s.program == strandProgram {
		st.profile = filepath.Join(o.profileDir, fmt.Sprintf("%s-%s-%d.prof", r.name, s.name, round))
	}
	if err = st.prepare(ctx, s); err == nil {
		m, err = r.scenario.run(ctx, st)
	}
	if err == nil {
		err = checkBounds(s.bounds, m.figures)
	}
	stopErr := broker.Stop()
	if err != nil {
		err = broker.Explain(err)
	}
	return m, errors.Join(err, stopErr)
}

func (st *stage) prepare(ctx context.Context, s system) (err error) {
	ctx, cancel := context.WithTimeout(ctx, setupTimeout)
	defer cancel()
	if st.client, err = s.driver(ctx, st.broker); err != nil {
		return fmt.Errorf("create the queue: %w", err)
	}
	runtime.GC() // so that no system pays for the last one's garbage
	if st.broker.Cluster == nil {
		return nil
	}
	stats, err := st.broker.Cluster.WaitStable(ctx)
	if err == nil {
		st.settled = stats.Partitions(driver.Queue)
	}
	return err
}
