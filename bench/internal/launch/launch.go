// Package launch starts a broker on loopback with a fresh data folder, measures
// what it uses, and removes every trace of it.
package launch

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"os"
	"slices"
	"sync"
	"time"

	"example.com/strand/internal/child"
	"example.com/strand/internal/localcluster"
)

// Broker is a running broker: one node, or a cluster in which each holds a copy.
type Broker struct {
	Nodes []Node
	// Cluster is set for a cluster of Strand.
	Cluster *localcluster.Cluster
	// TLS is set if clients must use it.
	TLS *TLS

	program string
	dir     string
	flags   []string         // of a lone nsqd
	servers []*child.Process // all but Cluster's
	helpers []*child.Process // not measured
	stop    sync.Once
	stopErr error
}

// TLS is how to reach a broker that has a certificate.
type TLS struct {
	Lookup string // host:port of HTTPS
	Config *tls.Config
}

// Node is where one of a broker's nodes listens.
type Node struct {
	Name    string // as its cluster calls it
	Address string // host:port of its own protocol
	HTTP    string // host:port; RabbitMQ has none
}

// Recipe starts one kind of broker and waits until it is ready.
type Recipe func(context.Context, *Broker) error

// Usage is what a broker has used since it started. It is zero where the
// operating system does not say.
type Usage struct {
	CPU       time.Duration
	PeakBytes int64 // resident
	AnonBytes int64 // resident now, and backed by no file
}

// Start runs program, an absolute path, with its data in a new folder under parent.
func Start(ctx context.Context, recipe Recipe, program, parent string) (*Broker, error) {
	dir, err := os.MkdirTemp(parent, "bench-data-")
	if err != nil {
		return nil, err
	}
	b := &Broker{program: program, dir: dir}
	if err := recipe(ctx, b); err != nil {
		stopErr := b.Stop()
		return nil, errors.Join(b.Explain(err), stopErr)
	}
	return b, nil
}

// Lookups returns the HTTP addresses at which an NSQ client finds the nodes.
func (b *Broker) Lookups() []string {
	if b.Cluster != nil {
		return b.Cluster.LookupAddresses()
	}
	return []string{b.Nodes[0].HTTP}
}

func (b *Broker) processes() []*child.Process {
	processes := slices.Clone(b.servers)
	if b.Cluster != nil {
		for _, m := range b.Cluster.Members() {
			processes = append(processes, m.Process())
		}
	}
	return processes
}

// Usage sums the counters of the broker's processes.
func (b *Broker) Usage() (sum Usage, err error) {
	for _, p := range b.processes() {
		u, err := usage(p.PID())
		if err != nil {
			return Usage{}, err
		}
		sum.CPU += u.CPU
		sum.PeakBytes += u.PeakBytes
		sum.AnonBytes += u.AnonBytes
	}
	return sum, nil
}

// Explain adds the broker's last output to err.
func (b *Broker) Explain(err error) error {
	for _, p := range append(b.processes(), b.helpers...) {
		err = p.Explain(err)
	}
	return err
}

// Stop kills the broker and removes its data. Later calls return the same result.
func (b *Broker) Stop() error {
	b.stop.Do(func() {
		if b.Cluster != nil {
			b.Cluster.Close()
		}
		for _, p := range slices.Concat(b.servers, b.helpers) {
			p.Kill()
		}
		b.stopErr = remove(b.dir)
	})
	return b.stopErr
}

// remove also syncs the removal, so that the next broker's first fsync does not pay for it.
func remove(dir string) error {
	parent, err := os.Open(dir + "/..")
	if err != nil {
		return err
	}
	return errors.Join(os.RemoveAll(dir), parent.Sync(), parent.Close())
}

// spawn starts a process in the broker's folder, and adds it to a group.
func (b *Broker) spawn(group *[]*child.Process, c child.Command) (*child.Process, error) {
	c.Dir = b.dir
	p, err := child.Start(c)
	if err == nil {
		*group = append(*group, p)
	}
	return p, err
}

// run is spawn, and waits until probe passes.
func (b *Broker) run(ctx context.Context, group *[]*child.Process, c child.Command, probe func(context.Context) error) error {
	p, err := b.spawn(group, c)
	if err != nil {
		return err
	}
	return p.AwaitReady(ctx, probe)
}

func accepts(address string) func(context.Context) error {
	return func(ctx context.Context) error {
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", address)
		if err != nil {
			return err
		}
		return conn.Close()
	}
}
