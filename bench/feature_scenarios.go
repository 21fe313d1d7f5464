package main

import (
	"context"
	"slices"
	"sync"
	"time"

	"example.com/strand/bench/internal/feature"
	"example.com/strand/bench/internal/launch"
	"example.com/strand/bench/internal/load"
)

var (
	delayedTable = medians(fillTime, anonMemory, rate, rateBefore, cpu)
	dueTable     = medians(dueRate, lateP50, lateP99, lateFromCall, indexedShare)
	tracedTable  = append(medians(rate, cpu, memory, steps),
		column{"events dropped in all rounds", dropped, sum}, column{"worst % dropped", droppedShare, slices.Max[[]float64]})
	searchTable = medians(fillTime, searchByTrace, searchByID)
	seekTable   = medians(fillTime, seekTime)
)

// besideDelayed runs a workload before and after it fills the same channel with delayed messages.
func besideDelayed(shape load.Shape) scenario {
	return scenario{rounds: once, table: &delayedTable, run: func(ctx context.Context, st *stage) (m measurement, err error) {
		peak := watchAnonymous(st.broker)
		m.figures, err = st.driveAroundDelayed(ctx, shape)
		bytes, watchErr := peak()
		if err != nil {
			return m, err
		}
		m.figures.setUnlessZero(anonMemory, float64(bytes)/1e6)
		return m, watchErr
	}}
}

func (st *stage) driveAroundDelayed(ctx context.Context, shape load.Shape) (figures, error) {
	before, err := st.driveRounds(ctx, shape, st.client)
	if err != nil {
		return nil, err
	}
	start := time.Now()
	if err := feature.FillDelayed(ctx, st.broker, st.sizes.delayed); err != nil {
		return nil, err
	}
	took := time.Since(start)
	f, err := st.driveRounds(ctx, shape, feature.Beside(st.client, st.sizes.delayed))
	if err != nil {
		return nil, err
	}
	f[rateBefore], f[fillTime] = before[rate], took.Seconds()
	return f, feature.AwaitIndexed(ctx, st.broker, st.sizes.delayed)
}

// driveRounds returns the medians of --rounds runs on the one broker.
func (st *stage) driveRounds(ctx context.Context, shape load.Shape, client load.Client) (figures, error) {
	var o outcome
	for range st.rounds {
		f, err := st.drive(ctx, shape, client)
		if err != nil {
			return nil, err
		}
		o.rounds = append(o.rounds, f)
	}
	return o.summary(median), nil
}

// watchAnonymous samples the broker's anonymous memory, of which the system keeps no peak, until stop.
func watchAnonymous(b *launch.Broker) (stop func() (peakBytes int64, _ error)) {
	var (
		peak    int64
		err     error
		sampler sync.WaitGroup
	)
	ctx, cancel := context.WithCancel(context.Background())
	sampler.Go(func() {
		for ; ctx.Err() == nil && err == nil; time.Sleep(10 * time.Millisecond) {
			var u launch.Usage
			u, err = b.Usage()
			peak = max(peak, u.AnonBytes)
		}
	})
	return func() (int64, error) {
		cancel()
		sampler.Wait()
		return peak, err
	}
}

// fallingDue measures how late delayed messages come.
var fallingDue = scenario{rounds: everyRound, table: &dueTable, run: func(ctx context.Context, st *stage) (measurement, error) {
	p, err := feature.Due(ctx, st.broker, st.sizes.due, st.sizes.dueDelay)
	return measurement{figures: figures{
		dueRate: p.Rate, lateP50: millis(p.P50), lateP99: millis(p.P99), lateFromCall: millis(p.CallP99), indexedShare: 100 * p.Indexed,
	}}, err
}}

// traced is a workload, and what the trace log made of it, warm-up included.
func traced(shape load.Shape) scenario {
	return scenario{rounds: everyRound, table: &tracedTable, run: func(ctx context.Context, st *stage) (measurement, error) {
		f, err := st.drive(ctx, shape, st.client)
		if err != nil {
			return measurement{}, err
		}
		stats, err := feature.TraceCounts(ctx, st.broker)
		events := float64(stats.TraceWritten + stats.TraceDropped)
		f[steps], f[dropped] = events/float64(stats.Published), float64(stats.TraceDropped)
		f[droppedShare] = 100 * f[dropped] / max(events, 1)
		return measurement{figures: f}, err
	}}
}

// searching times searches in a full trace log.
var searching = scenario{rounds: once, table: &searchTable, run: func(ctx context.Context, st *stage) (measurement, error) {
	start := time.Now()
	if err := feature.FillTrace(ctx, st.broker, st.sizes.events); err != nil {
		return measurement{}, err
	}
	took := time.Since(start)
	byTrace, byID, err := feature.Search(ctx, st.broker, st.sizes.events)
	return measurement{figures: figures{fillTime: took.Seconds(), searchByTrace: millis(byTrace), searchByID: millis(byID)}}, err
}}

// seeking times moves of a channel within a long log.
var seeking = scenario{rounds: once, table: &seekTable, run: func(ctx context.Context, st *stage) (measurement, error) {
	log, err := feature.FillLog(ctx, st.broker, st.sizes.log)
	if err != nil {
		return measurement{}, err
	}
	slowest, err := feature.Seek(ctx, st.broker, log)
	return measurement{figures: figures{fillTime: log.Took.Seconds(), seekTime: millis(slowest)}}, err
}}
