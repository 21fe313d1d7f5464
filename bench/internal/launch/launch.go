// Package launch starts a broker on loopback with a fresh data folder, measures
// what it uses, and removes every trace of it.
package launch

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"strings"
	"sync"
	"time"
)

const loopback = "127.0.0.1"

// Broker is a running broker.
type Broker struct {
	Address string // host:port of its own protocol
	HTTP    string // host:port; RabbitMQ has none

	program   string
	dir       string
	processes []*process // the broker itself is last
	stop      sync.Once
	stopErr   error
}

// Recipe starts one kind of broker and waits until it is ready.
type Recipe func(context.Context, *Broker) error

// Usage is what a broker has used since it started. It is zero where the
// operating system does not say.
type Usage struct {
	CPU       time.Duration
	PeakBytes int64 // resident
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

// Usage reads the broker's counters.
func (b *Broker) Usage() (Usage, error) {
	return usage(b.processes[len(b.processes)-1].pid)
}

// Explain adds the broker's last output to err.
func (b *Broker) Explain(err error) error {
	for _, p := range b.processes {
		if output := strings.TrimSpace(p.output.String()); output != "" {
			err = fmt.Errorf("%w\nlast output of %s:\n%s", err, p.name, output)
		}
	}
	return err
}

// Stop kills the broker and removes its data. Later calls return the same result.
func (b *Broker) Stop() error {
	b.stop.Do(func() {
		for _, p := range b.processes {
			p.kill()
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

func (b *Broker) run(ctx context.Context, probe func(context.Context) error, env []string, program string, args ...string) error {
	p, err := spawn(b.dir, env, program, args...)
	if err != nil {
		return err
	}
	b.processes = append(b.processes, p)
	return p.awaitReady(ctx, probe)
}

// reserve fills each address with a different free loopback port.
func reserve(addresses ...*string) error {
	for _, address := range addresses {
		listener, err := net.Listen("tcp", loopback+":0")
		if err != nil {
			return err
		}
		defer func() { _ = listener.Close() }()
		*address = listener.Addr().String()
	}
	return nil
}

func port(address string) string { return strings.TrimPrefix(address, loopback+":") }

func answers(address, path string) func(context.Context) error {
	return func(ctx context.Context) error {
		_, err := Call(ctx, http.MethodGet, address, path)
		return err
	}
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
