package launch

import (
	"context"
	"fmt"
	"strconv"
	"syscall"

	"example.com/strand/internal/child"
	"example.com/strand/internal/localcluster"
	"example.com/strand/internal/loopback"
)

// Strand runs alone, on its defaults but for these flags.
func Strand(flags ...string) Recipe {
	return func(ctx context.Context, b *Broker) error { return startNSQ(ctx, b, flags...) }
}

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
	b.flags = append([]string{"--data-path", b.dir, "--tcp-address", n.Address, "--http-address", n.HTTP}, flags...)
	return b.runNSQ(ctx)
}

func (b *Broker) runNSQ(ctx context.Context) error {
	return b.run(ctx, &b.servers, child.Command{Program: b.program, Args: b.flags}, loopback.Answers(b.Nodes[0].HTTP, "/ping"))
}

// Restart stops a lone nsqd cleanly, lends its data folder to whileDown, and starts it again.
func (b *Broker) Restart(ctx context.Context, whileDown func(dataDir string) error) error {
	b.servers[0].Signal(syscall.SIGTERM)
	state, err := b.servers[0].AwaitExit(ctx)
	if err != nil {
		return err
	}
	if !state.Success() {
		return fmt.Errorf("asked to stop, nsqd ended with %v", state)
	}
	b.servers = nil
	if err := whileDown(b.dir); err != nil {
		return err
	}
	return b.runNSQ(ctx)
}
