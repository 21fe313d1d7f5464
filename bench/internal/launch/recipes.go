package launch

import (
	"context"
	"strconv"

	"example.com/strand/internal/child"
	"example.com/strand/internal/localcluster"
	"example.com/strand/internal/loopback"
)

// Strand runs alone, on its defaults.
func Strand(ctx context.Context, b *Broker) error { return startNSQ(ctx, b) }

// StrandCluster runs this many nsqd and as many nsqlookupd, on their defaults.
func StrandCluster(size int) Recipe {
	return func(ctx context.Context, b *Broker) (err error) {
		programs := localcluster.Programs{NSQD: b.program, Lookupd: localcluster.ProgramsBeside(b.program).Lookupd}
		b.Cluster, err = localcluster.Start(ctx, localcluster.Config{Programs: programs, Dir: b.dir, Lookupds: size, Nodes: size})
		if err != nil {
			return err
		}
		for _, m := range b.Cluster.Nodes() {
			b.Nodes = append(b.Nodes, Node{Name: m.Name, Address: m.TCPAddress, HTTP: m.HTTPAddress})
		}
		return nil
	}
}

// NSQD is nsqio's nsqd, which keeps this many messages in memory and the rest on disk.
func NSQD(memQueueSize int) Recipe {
	return func(ctx context.Context, b *Broker) error {
		return startNSQ(ctx, b, "--mem-queue-size", strconv.Itoa(memQueueSize),
			"--https-address", "", "--broadcast-address", loopback.Host, "--log-level", "warn")
	}
}

func startNSQ(ctx context.Context, b *Broker, flags ...string) error {
	var n Node
	if err := loopback.Reserve(&n.Address, &n.HTTP); err != nil {
		return err
	}
	b.Nodes = []Node{n}
	flags = append(flags, "--data-path", b.dir, "--tcp-address", n.Address, "--http-address", n.HTTP)
	return b.run(ctx, &b.servers, child.Command{Program: b.program, Args: flags}, loopback.Answers(n.HTTP, "/ping"))
}
