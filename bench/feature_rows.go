package main

import (
	"time"

	"example.com/strand/bench/internal/driver"
	"example.com/strand/bench/internal/feature"
	"example.com/strand/bench/internal/launch"
	"example.com/strand/bench/internal/load"
	"example.com/strand/clients/nsq"
)

func variant(name string, recipe launch.Recipe, d driver.Driver, bounds ...bound) system {
	return system{name: name, program: strandProgram, recipe: recipe, driver: d, bounds: bounds}
}

var (
	strandInMemory = variant("strand", launch.Strand(), driver.Strand, atMost(indexedShare, 0))
	strandIndexed  = variant("strand-indexed", launch.Strand("--req-to-end-threshold", "1s"), driver.Strand, atLeast(indexedShare, 50))

	strandUntraced = variant("strand", launch.Strand(), driver.Strand, atMost(steps, 0))
	// By default the log would be smaller on a small disk.
	strandFullLog = variant("strand", launch.Strand("--trace-max-bytes", "3GiB"), driver.Strand)

	strandFiltered = variant("strand-filtered", launch.Strand(), driver.StrandFiltered)
	strandLimited  = variant("strand-limited", launch.Strand(), driver.StrandPolicy(nsq.Policy{
		TTL: time.Hour, MaxMessages: 100 * load.MaxBacklog, MaxBytes: 10 << 30, Overflow: nsq.Refuse,
	}))
)

var onSchedule = []bound{atLeast(dueRate, 0.99*feature.DueRate)}

var featureRows = []row{
	{name: "delayed", scenario: besideDelayed(stream), systems: []system{strand}, targets: []target{
		{metric: anonMemory, fixed: 64, ratio: 1},
		{metric: rate, own: []metric{rateBefore}, ratio: 0.8},
	}},
	{name: "due", scenario: fallingDue, systems: []system{strandInMemory, strandIndexed}, targets: []target{
		{subject: 0, metric: lateP99, fixed: 20, ratio: 1, provided: onSchedule},
		{subject: 1, metric: lateP99, fixed: 20, ratio: 1, provided: onSchedule},
	}},
	tracedRow("traced-stream", stream, driver.StrandTraced),
	tracedRow("traced-blocking", blocking, driver.StrandTraceIDs),
	{name: "trace-search", scenario: searching, systems: []system{strandFullLog}, targets: []target{
		{metric: searchByTrace, fixed: 100, ratio: 1},
		{metric: searchByID, fixed: 100, ratio: 1},
	}},
	{name: "seek", scenario: seeking, systems: []system{strand}, targets: []target{
		{metric: seekTime, fixed: 100, ratio: 1},
	}},
	{name: "filtered", scenario: workload(stream), systems: []system{strandFiltered, strand}},
	{name: "limited", scenario: workload(stream), systems: []system{strandLimited, strand}},
}

func tracedRow(name string, shape load.Shape, d driver.Driver) row {
	subject := variant("strand-traced", launch.Strand(), d, atLeast(steps, float64(len(feature.Steps))))
	return row{name: name, scenario: traced(shape), systems: []system{subject, strandUntraced}, targets: []target{
		{metric: rate, peers: []system{strandUntraced}, ratio: 0.5, provided: []bound{atMost(droppedShare, 1)}},
	}}
}
