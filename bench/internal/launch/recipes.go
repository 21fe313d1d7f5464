package launch

import (
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"syscall"

	"example.com/strand/internal/certs/certstest"
	"example.com/strand/internal/child"
	"example.com/strand/internal/localcluster"
	"example.com/strand/internal/loopback"
)

// Strand runs alone, on its defaults but for these flags.
func Strand(flags ...string) Recipe {
	return func(ctx context.Context, b *Broker) error { return startNSQ(ctx, b, flags...) }
}

// StrandTLS runs alone, and takes no NSQ client without TLS. Plain HTTP is left for the stats.
func StrandTLS(ctx context.Context, b *Broker) error {
	ca := certstest.New(b.dir)
	own := ca.Issue("bench")
	b.TLS = &TLS{Config: ca.Client()}
	if err := loopback.Reserve(&b.TLS.Lookup); err != nil {
		return err
	}
	return startNSQ(ctx, b, "--tls-cert", own.CertFile, "--tls-key", own.KeyFile, "--tls-required=tcp-https", "--https-address", b.TLS.Lookup)
}

// StrandCluster runs this many nsqd and as many nsqlookupd, on their defaults but for these flags.
func StrandCluster(size int, flags ...string) Recipe {
	return func(ctx context.Context, b *Broker) (err error) {
		programs := localcluster.Programs{NSQD: b.program, Lookupd: localcluster.ProgramsBeside(b.program).Lookupd}
		b.Cluster, err = localcluster.Start(ctx, localcluster.Config{
			Programs: programs, Dir: b.dir, Lookupds: size, Nodes: size, LookupdFlags: flags, NodeFlags: flags,
		})
		if err != nil {
			return err
		}
		for _, m := range b.Cluster.Nodes() {
			b.Nodes = append(b.Nodes, Node{Name: m.Name, Address: m.TCPAddress, HTTP: m.HTTPAddress})
		}
		return nil
	}
}

// StrandClusterWithSecret is a StrandCluster whose members encrypt what they send each other.
func StrandClusterWithSecret(size int) Recipe {
	return func(ctx context.Context, b *Broker) error {
		file := filepath.Join(b.dir, "cluster.secret")
		if err := os.WriteFile(file, []byte(rand.Text()+rand.Text()), 0o600); err != nil {
			return err
		}
		return StrandCluster(size, "--cluster-secret-file", file)(ctx, b)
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
