package main

import (
	"slices"
	"time"

	"example.com/strand/bench/internal/driver"
	"example.com/strand/bench/internal/failover"
	"example.com/strand/bench/internal/feature"
	"example.com/strand/bench/internal/launch"
	"example.com/strand/bench/internal/load"
)

// system is a broker, its settings and the client that drives it.
type system struct {
	name    string // unique within a row
	program program
	recipe  launch.Recipe
	driver  driver.Driver
	// bounds fail a round that shows the broker not to work as the row supposes.
	bounds []bound
}

// row is a scenario, the systems that run it, and what they must reach.
type row struct {
	name     string
	scenario scenario
	systems  []system
	targets  []target
}

var (
	strand      = system{name: "strand", program: strandProgram, recipe: launch.Strand(), driver: driver.Strand}
	strandGoNSQ = system{name: "strand", program: strandProgram, recipe: launch.Strand(), driver: driver.GoNSQ}
	strandByKey = system{name: "strand", program: strandProgram, recipe: launch.Strand(), driver: driver.StrandOrdered(1, driver.KeyOrder)}
	strand16    = system{name: "strand-16", program: strandProgram, recipe: launch.Strand(), driver: driver.StrandOrdered(16, driver.PartitionOrder), bounds: []bound{atMost(keysAtOnce, 16)}}
	strandTLS   = variant("strand-tls", launch.StrandTLS, driver.StrandTLS)

	nsqd          = system{name: "nsqd", program: nsqdProgram, recipe: launch.NSQD(2 * load.MaxBacklog), driver: driver.GoNSQ}
	nsqdDisk      = system{name: "nsqd-disk", program: nsqdProgram, recipe: launch.NSQD(0), driver: driver.GoNSQ}
	jetStream     = system{name: "jetstream", program: natsProgram, recipe: launch.JetStream(1, ""), driver: driver.JetStream}
	jetStreamSync = system{name: "jetstream-sync", program: natsProgram, recipe: launch.JetStream(1, "sync_interval: always"), driver: driver.JetStream}
	rabbitMQ      = system{name: "rabbitmq", program: rabbitProgram, recipe: launch.RabbitMQ(1), driver: driver.AMQP("classic")}
	// A classic queue confirms without a sync. A quorum queue syncs first.
	rabbitMQSync = system{name: "rabbitmq-sync", program: rabbitProgram, recipe: launch.RabbitMQ(1), driver: driver.AMQP("quorum")}
)

// copies is the size of every cluster.
const copies = 3

var (
	strand3       = clustered(strand)
	strandByKey3  = clustered(strandByKey)
	strand16x3    = clustered(strand16)
	strand1000x3  = clustered(system{name: "strand", program: strandProgram, driver: driver.StrandOrdered(1000, driver.KeyOrder)})
	strandYouzan3 = clustered(system{name: "strand", program: strandProgram, driver: driver.Youzan})
	strandSecret3 = variant("strand-secret", launch.StrandClusterWithSecret(copies), driver.Strand)

	jetStream3 = system{name: "jetstream", program: natsProgram, recipe: launch.JetStream(copies, ""), driver: driver.JetStream}
	rabbitMQ3  = system{name: "rabbitmq-sync", program: rabbitProgram, recipe: launch.RabbitMQ(copies), driver: driver.AMQP("quorum")}
)

func clustered(s system) system {
	s.recipe = launch.StrandCluster(copies)
	return s
}

var (
	stream   = load.Shape{Publishers: 8, Connections: 2, Batch: 250, BodyBytes: 256, Handlers: 1}
	large    = load.Shape{Publishers: 8, Connections: 2, Batch: 32, BodyBytes: 16 << 10, Handlers: 1}
	blocking = load.Shape{Publishers: 64, Connections: 4, Batch: 1, BodyBytes: 256, Handlers: 1}
	ordered  = load.Shape{Publishers: 64, Connections: 4, Batch: 1, BodyBytes: 256, Handlers: 512, Keys: 1024, Work: 2 * time.Millisecond}
	latency  = load.Shape{Publishers: 1, Connections: 1, Batch: 1, BodyBytes: 256, Handlers: 1, Pause: time.Millisecond}

	steady      = load.Shape{Publishers: 16, Connections: 2, Batch: 1, BodyBytes: 256, Pause: time.Millisecond}
	steadyKeyed = load.Shape{Publishers: 16, Connections: 2, Batch: 1, BodyBytes: 256, Pause: time.Millisecond, Keys: 1 << 16}
)

// sizes is how much the rows put into a broker, in messages or events.
type sizes struct {
	backlog, delayed, due, events, log int
	dueDelay                           time.Duration // the least; the most is twice that
}

var fullSizes = sizes{
	backlog: 10_000_000, delayed: 5_000_000, due: 10 * feature.DueRate, events: 10_000_000, log: 10e9 / feature.BodyBytes,
	dueDelay: 2 * time.Second,
}

var rows = slices.Concat(oneCopyRows, threeCopyRows, failoverRows, featureRows)

var oneCopyRows = []row{
	{name: "stream", scenario: workload(stream), systems: []system{strand, nsqd, jetStream, rabbitMQ}, targets: []target{
		{metric: rate, peers: []system{nsqd}, ratio: 10},
	}},
	{name: "large", scenario: workload(large), systems: []system{strand, nsqd, jetStream, rabbitMQ}, targets: []target{
		{metric: rate, peers: []system{nsqd}, ratio: 2},
	}},
	{name: "blocking", scenario: workload(blocking), systems: []system{strand, nsqd, jetStream, rabbitMQ}, targets: []target{
		{metric: rate, peers: []system{nsqd, jetStream, rabbitMQ}, ratio: 2},
	}},
	{name: "ordered", scenario: workload(ordered), systems: []system{strandByKey, strand16}, targets: []target{
		{metric: rate, peers: []system{strand16}, fixed: 4_000, ratio: 10},
	}},
	{name: "latency", scenario: workload(latency), systems: []system{strand, jetStreamSync, rabbitMQSync, rabbitMQ}, targets: []target{
		{metric: p50, peers: []system{jetStreamSync, rabbitMQSync}, ratio: 1},
		{metric: p99, peers: []system{jetStreamSync, rabbitMQSync}, ratio: 1},
	}},
	{name: "go-nsq-stream", scenario: workload(stream), systems: []system{strandGoNSQ, nsqdDisk}, targets: []target{
		{metric: rate, peers: []system{nsqdDisk}, ratio: 1.5},
		{metric: cpu, peers: []system{nsqdDisk}, ratio: 0.5},
	}},
	{name: "go-nsq-blocking", scenario: workload(blocking), systems: []system{strandGoNSQ, nsqdDisk}, targets: []target{
		{metric: rate, peers: []system{nsqdDisk}, ratio: 1},
	}},
	{name: "tls", scenario: workload(stream), systems: []system{strandTLS, strand}, targets: []target{
		{metric: rate, peers: []system{strand}, ratio: 0.6},
	}},
	{name: "tls-blocking", scenario: workload(blocking), systems: []system{strandTLS, strand}, targets: []target{
		{metric: rate, peers: []system{strand}, ratio: 0.6},
	}},
	{name: "backlog", scenario: preloaded(stream), systems: []system{strand}, targets: []target{
		{metric: memory, fixed: 50, ratio: 1},
	}},
}

var threeCopyRows = []row{
	{name: "stream-3", scenario: workload(stream), systems: []system{strand3, jetStream3, rabbitMQ3}, targets: []target{
		{metric: rate, peers: []system{jetStream3}, ratio: 10},
	}},
	{name: "large-3", scenario: workload(large), systems: []system{strand3, jetStream3, rabbitMQ3}, targets: []target{
		{metric: rate, peers: []system{jetStream3, rabbitMQ3}, ratio: 2},
	}},
	{name: "blocking-3", scenario: workload(blocking), systems: []system{strand3, jetStream3, rabbitMQ3}, targets: []target{
		{metric: rate, peers: []system{jetStream3, rabbitMQ3}, ratio: 2},
	}},
	{name: "ordered-3", scenario: workload(ordered), systems: []system{strandByKey3, strand16x3}, targets: []target{
		{metric: rate, peers: []system{strand16x3}, fixed: 4_000, ratio: 10},
	}},
	{name: "latency-3", scenario: workload(latency), systems: []system{strand3, rabbitMQ3}, targets: []target{
		{metric: p50, peers: []system{rabbitMQ3}, ratio: 1},
		{metric: p99, peers: []system{rabbitMQ3}, ratio: 1},
	}},
	{name: "secret-3", scenario: workload(stream), systems: []system{strandSecret3, strand3}},
}

var failoverRows = []row{
	failoverRow("failover-kill", steady, strand3, failover.KillLeader, 100*time.Millisecond),
	failoverRow("failover-kill-1000", steadyKeyed, strand1000x3, failover.KillLeader, time.Second),
	failoverRow("failover-pause", steady, strand3, failover.PauseLeader, 2*time.Second),
	failoverRow("failover-restart", steady, strand3, failover.RollingRestart, 100*time.Millisecond),
	failoverRow("failover-restart-1000", steadyKeyed, strand1000x3, failover.RollingRestart, 100*time.Millisecond),
	failoverRow("failover-youzan", steady, strandYouzan3, failover.KillLeader, 2500*time.Millisecond),
}

func failoverRow(name string, shape load.Shape, s system, fault failover.Fault, within time.Duration) row {
	return row{name: name, scenario: outage(shape, fault), systems: []system{s}, targets: []target{
		{metric: gap, fixed: float64(within.Milliseconds()), ratio: 1},
	}}
}
