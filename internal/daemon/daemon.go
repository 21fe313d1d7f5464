// Package daemon is the wiring that the servers share: listeners, the doors
// that serve them, and an orderly close.
package daemon

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"slices"
	"sync"

	"example.com/strand/internal/catalog"
)

// Version is Strand's version. Clients and consoles parse it as semver.
const Version = "0.1.0"

// ReadyMessage is logged, with the addresses, once a server is ready for work.
const ReadyMessage = "ready"

// Parts is what a server has started so far.
type Parts struct {
	logger *slog.Logger
	failed chan error
	close  func() error
	undo   []func() error
}

// New returns Parts with none.
func New(logger *slog.Logger) *Parts {
	p := &Parts{logger: logger, failed: make(chan error, 1)}
	p.close = sync.OnceValue(p.unwind)
	return p
}

// OnClose has Close call f, before whatever was given earlier.
func (p *Parts) OnClose(f func() error) { p.undo = append(p.undo, f) }

// Listen binds the address that flag gave.
func (p *Parts) Listen(flag, address string) (net.Listener, error) {
	l, err := net.Listen("tcp", address)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", flag, err)
	}
	p.OnClose(func() error {
		_ = l.Close() // its door, if it got one, has done so already
		return nil
	})
	p.warnIfHidden(flag, address, bound(l))
	return l, nil
}

// warnIfHidden warns of a machine's name that its own hosts file maps to loopback, as Debian's does.
func (p *Parts) warnIfHidden(flag, address string, at *net.TCPAddr) {
	if host, port, _ := net.SplitHostPort(address); at.IP.IsLoopback() && !isLoopback(host) {
		p.logger.Warn(fmt.Sprintf("%s %s is loopback on this machine, so no other can connect: give its IP address, or :%s for every interface",
			flag, address, port), "address", at.String())
	}
}

// Door serves a listener until it is closed.
type Door interface {
	Serve(net.Listener) error
	Close()
}

// Serve starts the doors. They close together.
func (p *Parts) Serve(doors map[net.Listener]Door) {
	var wg sync.WaitGroup
	for l, d := range doors {
		wg.Go(func() {
			if err := d.Serve(l); err != nil {
				p.Fail(fmt.Errorf("serving %s: %w", l.Addr(), err))
			}
		})
	}
	p.OnClose(func() error {
		for _, d := range doors {
			wg.Go(d.Close)
		}
		wg.Wait()
		return nil
	})
}

// Watch passes an error from failed on to Failed.
func (p *Parts) Watch(failed <-chan error) {
	var wg sync.WaitGroup
	stop := make(chan struct{})
	wg.Go(func() {
		select {
		case err := <-failed:
			p.Fail(err)
		case <-stop:
		}
	})
	p.OnClose(func() error {
		close(stop)
		wg.Wait()
		return nil
	})
}

// Fail gives err to Failed, unless another waits there.
func (p *Parts) Fail(err error) {
	select {
	case p.failed <- err:
	default:
	}
}

// Failed yields an error if the server cannot go on.
func (p *Parts) Failed() <-chan error { return p.failed }

// Close stops the parts, last first. It may be called again.
func (p *Parts) Close() error { return p.close() }

func (p *Parts) unwind() (err error) {
	for _, undo := range slices.Backward(p.undo) {
		err = errors.Join(err, undo())
	}
	return err
}

// Describe returns a server as others should know it, but for its id. An empty
// broadcast means tcp's host, or the machine's name if that is every interface.
func Describe(broadcast string, tcp, http net.Listener) (catalog.Node, error) {
	hostname, err := os.Hostname()
	return catalog.Node{
		Hostname: hostname, BroadcastAddress: cmp.Or(broadcast, defaultBroadcast(bound(tcp).IP, hostname)),
		TCPPort: bound(tcp).Port, HTTPPort: bound(http).Port, Version: Version,
	}, err
}

// At says how to reach self's lookup API on l. Clients add the answer to their
// rotation, so it must not name a host at which l does not listen.
func At(self catalog.Node, l net.Listener) catalog.Node {
	address := bound(l)
	if self.HTTPPort = address.Port; address.IP.IsLoopback() {
		self.BroadcastAddress = address.IP.String()
	}
	return self
}

// AddressOf returns where l listens, or "" for nil.
func AddressOf(l net.Listener) string {
	if l == nil {
		return ""
	}
	return l.Addr().String()
}

// PortOf returns l's port, or zero for nil.
func PortOf(l net.Listener) int {
	if l == nil {
		return 0
	}
	return bound(l).Port
}

func bound(l net.Listener) *net.TCPAddr { return l.Addr().(*net.TCPAddr) }

func defaultBroadcast(listening net.IP, hostname string) string {
	if listening.IsUnspecified() {
		return hostname
	}
	return listening.String()
}
