// Package localcluster runs nsqlookupd and nsqd as a cluster of real processes on
// loopback, and does to them what faults do. Tests, tools and benchmarks use it.
package localcluster

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"example.com/strand/internal/catalog"
	"example.com/strand/internal/loopback"
)

// LogSuffix ends the name of each member's log in Config.Dir.
const LogSuffix = ".log"

// Programs holds the paths of the two executables.
type Programs struct{ NSQD, Lookupd string }

// ProgramsBeside names the two in the folder of another program, as the build lays them out.
func ProgramsBeside(program string) Programs {
	dir := filepath.Dir(program)
	return Programs{NSQD: filepath.Join(dir, "nsqd"), Lookupd: filepath.Join(dir, "nsqlookupd")}
}

// Config describes a cluster.
type Config struct {
	Programs
	// Dir gets a data folder and a log for each member. What is there is used again.
	Dir             string
	Lookupds, Nodes int
	// These follow the cluster's own flags, and so can override them.
	LookupdFlags, NodeFlags []string
	// UsualPorts starts from 4150 and 4160 in steps of 100, in place of free ports.
	UsualPorts bool
	// Proxied puts each member's TCP port behind a proxy, so that links can be cut.
	// It tells members apart by their hellos, which a cluster secret hides.
	Proxied bool
	// Died, if set, is told of each process that exits unasked, on another goroutine.
	Died func(error)
}

// Cluster is a set of members. Any goroutine may call its methods.
type Cluster struct {
	config     Config
	links      links
	background sync.WaitGroup

	mu              sync.Mutex
	lookupds, nodes []*Member
}

// Start returns once every member is ready. If it fails, nothing is left running.
func Start(ctx context.Context, config Config) (*Cluster, error) {
	if config.Lookupds < 1 {
		return nil, errors.New("a cluster needs at least one nsqlookupd")
	}
	c := &Cluster{config: config}
	if err := c.start(ctx); err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}

func (c *Cluster) start(ctx context.Context) error {
	if err := os.MkdirAll(c.config.Dir, 0o755); err != nil {
		return err
	}
	for range c.config.Lookupds {
		if _, err := c.add(&c.lookupds, "nsqlookupd", c.config.Lookupd, 4160); err != nil {
			return err
		}
	}
	for _, m := range c.lookupds {
		m.flags = slices.Concat(m.flags, c.namingLookupds("--peer"), c.config.LookupdFlags)
	}
	for range c.config.Nodes {
		if _, err := c.addNode(nil); err != nil {
			return err
		}
	}
	return c.Revive(ctx)
}

// AddNode starts one more nsqd, with flags of its own, and waits until it has joined.
func (c *Cluster) AddNode(ctx context.Context, flags ...string) (*Member, error) {
	m, err := c.addNode(flags)
	if err != nil {
		return nil, err
	}
	return m, m.Restart(ctx)
}

func (c *Cluster) addNode(flags []string) (*Member, error) {
	m, err := c.add(&c.nodes, "nsqd", c.config.NSQD, 4150)
	if err == nil {
		m.flags = slices.Concat(m.flags, c.namingLookupds("--lookupd-tcp-address"), c.config.NodeFlags, flags)
	}
	return m, err
}

func (c *Cluster) namingLookupds(flag string) (flags []string) {
	for _, m := range c.Lookupds() {
		flags = append(flags, flag, m.TCPAddress)
	}
	return flags
}

// add gives a new member its addresses and its proxy, but no process yet.
func (c *Cluster) add(group *[]*Member, kind, program string, usualPort int) (*Member, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	name := fmt.Sprintf("%s-%d", kind, len(*group)+1)
	m := &Member{Name: name, DataPath: filepath.Join(c.config.Dir, name), cluster: c, program: program}
	m.LogPath = m.DataPath + LogSuffix

	var err error
	if c.config.UsualPorts {
		port := usualPort + 100*len(*group)
		m.listenAddress, m.HTTPAddress = loopback.Address(port), loopback.Address(port+1)
		// Asked first, or whatever has the port could pass for the member by answering /ping.
		err = errors.Join(loopback.CheckFree(m.listenAddress), loopback.CheckFree(m.HTTPAddress))
	} else {
		err = loopback.Reserve(&m.listenAddress, &m.HTTPAddress)
	}
	m.TCPAddress = m.listenAddress
	if err == nil && c.config.Proxied {
		err = m.startProxy()
	}
	if err != nil {
		return nil, fmt.Errorf("%s cannot have its ports: %w", name, err)
	}
	m.flags = []string{
		"--data-path", m.DataPath, "--tcp-address", m.listenAddress, "--http-address", m.HTTPAddress,
		"--broadcast-address", loopback.Host, "--broadcast-tcp-port", loopback.Port(m.TCPAddress),
	}
	*group = append(*group, m)
	return m, nil
}

// Lookupds returns the nsqlookupd members, running or not.
func (c *Cluster) Lookupds() []*Member {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.lookupds)
}

// Nodes returns the nsqd members, running or not.
func (c *Cluster) Nodes() []*Member {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.nodes)
}

// Members returns the lookupds and then the nodes.
func (c *Cluster) Members() []*Member { return append(c.Lookupds(), c.Nodes()...) }

// Member returns the member with the id, or nil.
func (c *Cluster) Member(id catalog.NodeID) *Member {
	for _, m := range c.Members() {
		if id != 0 && m.ID() == id {
			return m
		}
	}
	return nil
}

// LookupAddresses returns the lookupds' HTTP addresses, which clients start from.
func (c *Cluster) LookupAddresses() (addresses []string) {
	for _, m := range c.Lookupds() {
		addresses = append(addresses, m.HTTPAddress)
	}
	return addresses
}

// Revive resumes the members that are paused, starts together those that are not
// running, and waits until all are ready.
func (c *Cluster) Revive(ctx context.Context) error {
	members := c.Members()
	for _, m := range members {
		if m.Running() {
			m.Resume()
		} else if err := m.Launch(); err != nil {
			return err
		}
	}
	// At once, since one that cannot start may be what the others wait for.
	waits, ctx := errgroup.WithContext(ctx)
	for _, m := range members {
		waits.Go(func() error { return m.WaitReady(ctx) })
	}
	return waits.Wait()
}

// Stop terminates the nodes, while they can still reach the lookupds, then the
// lookupds, and closes the cluster. What still runs when ctx ends is killed.
func (c *Cluster) Stop(ctx context.Context) error {
	defer c.Close()
	var errs []error
	for _, group := range [][]*Member{c.Nodes(), c.Lookupds()} {
		var exits errgroup.Group
		for _, m := range group {
			exits.Go(func() error { return m.Terminate(ctx) })
		}
		errs = append(errs, exits.Wait())
	}
	return errors.Join(errs...)
}

// KillAll is kill -9 for every member at once.
func (c *Cluster) KillAll() {
	var exits sync.WaitGroup
	for _, m := range c.Members() {
		exits.Go(m.Kill)
	}
	exits.Wait()
}

// Close kills what is running, and leaves the data and the logs.
func (c *Cluster) Close() {
	c.KillAll()
	for _, m := range c.Members() {
		if m.proxy != nil {
			m.proxy.close()
		}
	}
	c.background.Wait()
}
