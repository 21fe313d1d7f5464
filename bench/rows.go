package main

import (
	"time"

	"example.com/strand/bench/internal/driver"
	"example.com/strand/bench/internal/launch"
	"example.com/strand/bench/internal/load"
)

// system is a broker, its settings and the client that drives it.
type system struct {
	name    string // unique within a row
	program program
	recipe  launch.Recipe
	driver  driver.Driver
	// maxKeys, if set, is the most keys that its order lets run at once. More
	// would show that the broker is not in the order that the row compares with.
	maxKeys int
}

// row is a workload, the systems that run it, and what the first of them must reach.
type row struct {
	name    string
	shape   load.Shape
	systems []system
	targets []target
}

var (
	strand      = system{name: "strand", program: strandProgram, recipe: launch.Strand, driver: driver.Strand}
	strandGoNSQ = system{name: "strand", program: strandProgram, recipe: launch.Strand, driver: driver.GoNSQ}
	strandByKey = system{name: "strand", program: strandProgram, recipe: launch.Strand, driver: driver.StrandOrdered(1, driver.KeyOrder)}
	strand16    = system{name: "strand-16", program: strandProgram, recipe: launch.Strand, driver: driver.StrandOrdered(16, driver.PartitionOrder), maxKeys: 16}

	nsqd          = system{name: "nsqd", program: nsqdProgram, recipe: launch.NSQD(2 * load.MaxBacklog), driver: driver.GoNSQ}
	nsqdDisk      = system{name: "nsqd-disk", program: nsqdProgram, recipe: launch.NSQD(0), driver: driver.GoNSQ}
	jetStream     = system{name: "jetstream", program: natsProgram, recipe: launch.JetStream(""), driver: driver.JetStream}
	jetStreamSync = system{name: "jetstream-sync", program: natsProgram, recipe: launch.JetStream("sync_interval: always"), driver: driver.JetStream}
	rabbitMQ      = system{name: "rabbitmq", program: rabbitProgram, recipe: launch.RabbitMQ, driver: driver.AMQP("classic")}
	// A classic queue confirms without a sync. A quorum queue syncs first.
	rabbitMQSync = system{name: "rabbitmq-sync", program: rabbitProgram, recipe: launch.RabbitMQ, driver: driver.AMQP("quorum")}
)

var (
	stream   = load.Shape{Publishers: 8, Connections: 2, Batch: 250, BodyBytes: 256, Handlers: 1}
	large    = load.Shape{Publishers: 8, Connections: 2, Batch: 32, BodyBytes: 16 << 10, Handlers: 1}
	blocking = load.Shape{Publishers: 64, Connections: 4, Batch: 1, BodyBytes: 256, Handlers: 1}
	ordered  = load.Shape{Publishers: 64, Connections: 4, Batch: 1, BodyBytes: 256, Handlers: 512, Keys: 1024, Work: 2 * time.Millisecond}
	latency  = load.Shape{Publishers: 1, Connections: 1, Batch: 1, BodyBytes: 256, Handlers: 1, Pause: time.Millisecond}
	backlog  = load.Shape{Publishers: 8, Connections: 2, Batch: 250, BodyBytes: 256, Handlers: 1, Preload: 10_000_000}
)

var rows = []row{
	{"stream", stream, []system{strand, nsqd, jetStream, rabbitMQ}, []target{
		{metric: rate, peers: []system{nsqd}, ratio: 10},
	}},
	{"large", large, []system{strand, nsqd, jetStream, rabbitMQ}, []target{
		{metric: rate, peers: []system{nsqd}, ratio: 2},
	}},
	{"blocking", blocking, []system{strand, nsqd, jetStream, rabbitMQ}, []target{
		{metric: rate, peers: []system{nsqd, jetStream, rabbitMQ}, ratio: 2},
	}},
	{"ordered", ordered, []system{strandByKey, strand16}, []target{
		{metric: rate, peers: []system{strand16}, fixed: 4_000, ratio: 10},
	}},
	{"latency", latency, []system{strand, jetStreamSync, rabbitMQSync, rabbitMQ}, []target{
		{metric: p50, peers: []system{jetStreamSync, rabbitMQSync}, ratio: 1},
		{metric: p99, peers: []system{jetStreamSync, rabbitMQSync}, ratio: 1},
	}},
	{"go-nsq-stream", stream, []system{strandGoNSQ, nsqdDisk}, []target{
		{metric: rate, peers: []system{nsqdDisk}, ratio: 1.5},
		{metric: cpu, peers: []system{nsqdDisk}, ratio: 0.5},
	}},
	{"go-nsq-blocking", blocking, []system{strandGoNSQ, nsqdDisk}, []target{
		{metric: rate, peers: []system{nsqdDisk}, ratio: 1},
	}},
	{"backlog", backlog, []system{strand}, []target{
		{metric: memory, fixed: 50, ratio: 1},
	}},
}
