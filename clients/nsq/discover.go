package nsq

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"
)

// lookupPatience is how long connecting waits for a lookup before it leaves
// that to the background. The wait lets a program publish right after it
// connects, and a silent address cannot be told from one about to answer.
const lookupPatience = 200 * time.Millisecond

// loginPatience takes its place where a lookup needs TLS or a login. A server
// checks a password slowly, and a wrong one should fail the call.
const loginPatience = 2 * time.Second

// node is a broker that a consumer keeps a connection to. The consumer's lock
// guards it.
type node struct {
	pinned   bool     // named by the user, so no lookup can remove it
	listed   bool     // in the latest lookup or route
	attempt  *attempt // nil between connections
	failures int      // since it was last subscribed to
	refusal  error    // the latest among them that turned the consumer away
}

// attempt is the outcome of subscribing to a node.
type attempt struct {
	done chan struct{}
	err  error
}

// ConnectToNSQLookupd adds a lookup address: host:port, or a URL. If the lookup
// answers promptly, the channel exists when this returns. A broker that is down
// is no error, but one that turns the consumer away is: see Err. Either way, the
// consumer keeps trying until Stop.
func (c *Consumer) ConnectToNSQLookupd(address string) error {
	return c.ConnectToNSQLookupds([]string{address})
}

// ConnectToSeeds adds the Config's LookupdSeeds.
func (c *Consumer) ConnectToSeeds() error { return c.ConnectToNSQLookupds(c.cfg.LookupdSeeds) }

// ConnectToNSQLookupds adds several lookup addresses.
func (c *Consumer) ConnectToNSQLookupds(addresses []string) error {
	if len(addresses) == 0 {
		return errors.New("no lookup address was given")
	}
	if err := c.directory.add(addresses...); err != nil {
		return err
	}
	found := make(chan []*attempt, 1)
	denial := make(chan error, 1)
	c.mu.Lock()
	err := c.startWatching()
	if err == nil {
		c.roaming = true
		c.network.Go(func() {
			attempts, err := c.discover()
			if err != nil {
				c.lost.raise()
			}
			if denied(err) {
				denial <- err
			} else {
				found <- attempts
			}
		})
	}
	c.mu.Unlock()
	if err != nil {
		return err
	}
	patience := lookupPatience
	if c.cfg.TlsV1 || c.dialer.secret() != "" {
		patience = loginPatience
	}
	select {
	case attempts := <-found:
		for _, a := range attempts {
			if <-a.done; turnedAway(a.err) {
				return a.err
			}
		}
	case err := <-denial:
		return err
	case <-time.After(patience):
	}
	return nil
}

// ConnectToNSQD subscribes at one node's TCP address, with no lookup. If that
// succeeds, the consumer reconnects to it from then on. It receives all the
// node's partitions, so partition must be -1, or 0 if the topic has only one.
func (c *Consumer) ConnectToNSQD(address string, partition int) error {
	if err := checkNodeAddress(address); err != nil {
		return err
	}
	c.mu.Lock()
	err := c.startWatching()
	if err == nil && c.nodes[address] != nil {
		err = ErrAlreadyConnected
	}
	if err != nil {
		c.mu.Unlock()
		return err
	}
	n := &node{}
	c.nodes[address] = n
	a := c.connect(address, n, func(conn *conn) error {
		if err := c.checkPartition(conn, partition); err != nil {
			return err
		}
		if err := c.subscribe(conn); err != nil {
			return err
		}
		c.mu.Lock()
		defer c.mu.Unlock()
		n.pinned = true
		return nil
	})
	c.mu.Unlock()
	<-a.done
	return a.err
}

func (c *Consumer) checkPartition(conn *conn, partition int) error {
	if partition < 0 {
		return nil
	}
	route, err := parseRoute(conn.ask(routeCommand(c.topic, c.cfg.EnableOrdered, false)))
	if err == nil && (partition > 0 || len(route.Leaders) > 1) {
		return fmt.Errorf("cannot consume only partition %d of the %d in topic %s: pass -1 for all",
			partition, len(route.Leaders), c.topic)
	}
	return err
}

// startWatching checks that the consumer may connect. The lock is held.
func (c *Consumer) startWatching() error {
	if c.running.Err() != nil {
		return ErrClosed
	}
	if !c.inbox.hasHandlers() {
		return errors.New("no handlers: call AddHandler first")
	}
	if !c.watching {
		c.watching = true
		c.network.Go(c.watch)
		c.network.Go(c.lookUp)
		c.handlers.Go(c.keepAlive) // like them, it ends when the inbox closes
	}
	return nil
}

// watch looks for new nodes now and then, and for lost ones with a growing pause.
func (c *Consumer) watch() {
	failures := 0
	for {
		waiting := time.Now()
		select {
		case <-c.lost:
		case <-time.After(c.cfg.LookupdPollInterval):
		case <-c.running.Done():
		}
		if time.Since(waiting) > time.Second {
			failures = 0
		}
		if failures++; !pause(c.running, failures) {
			return
		}
		c.connectAll()
		c.stale.raise()
	}
}

// lookUp runs apart from watch, so that known nodes never wait for a lookup.
func (c *Consumer) lookUp() {
	var lookupErr error
	for {
		select {
		case <-c.stale:
		case <-c.running.Done():
			return
		}
		_, err := c.discover()
		if err != nil && !errors.Is(err, ErrNotConnected) && c.running.Err() == nil {
			level := retryLevel(lookupErr == nil)
			if denied(err) && !denied(lookupErr) {
				level = LogLevelError
			}
			c.log(level, "lookup failed", "error", err)
			if c.Stats().Connections == 0 {
				c.lost.raise()
			}
		}
		lookupErr = err
	}
}

// discover connects to the nodes that a lookup lists.
func (c *Consumer) discover() ([]*attempt, error) {
	addresses, err := c.directory.nodes(c.running)
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.denial = nil; denied(err) {
		c.denial = err
	}
	if err != nil {
		return nil, err
	}
	c.list(addresses)
	var attempts []*attempt
	for _, address := range addresses {
		if a := c.nodes[address].attempt; a != nil {
			attempts = append(attempts, a)
		}
	}
	return attempts, nil
}

// list connects to the live nodes that are new, and forgets the others once
// their connections end. The lock is held.
func (c *Consumer) list(addresses []string) {
	for address, n := range c.nodes {
		n.listed = slices.Contains(addresses, address)
	}
	maps.DeleteFunc(c.nodes, func(_ string, n *node) bool { return n.attempt == nil && !n.wanted() })
	for _, address := range addresses {
		if c.nodes[address] == nil {
			c.nodes[address] = &node{listed: true}
			c.connect(address, c.nodes[address], c.subscribe)
		}
	}
}

// takeRoute takes a FrameRoute.
func (c *Consumer) takeRoute(s *session, data []byte) error {
	route, err := parseRoute(data, nil)
	if err != nil || !c.inbox.reroute(s, &route) || len(route.Nodes) == 0 {
		return err
	}
	addresses := slices.Clone(route.Nodes)
	nameSender(addresses, s.address)
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.roaming {
		c.list(addresses)
	}
	for _, address := range addresses {
		if n := c.nodes[address]; n != nil && n.attempt == nil {
			c.connect(address, n, c.subscribe)
		}
	}
	return nil
}

// Err returns why a node or the lookup is turning the consumer away, or nil if
// none is: a denial such as ErrBadLogin or ErrForbidden, an error that matches
// ErrFilterMismatch, ErrBadFilter or ErrConsumeOffset, an ErrIdentify, or an
// ErrProtocol for a tag or filter on a topic that takes no headers. A node that
// is merely down is no error.
func (c *Consumer) Err() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, n := range c.nodes {
		if n.refusal != nil {
			return n.refusal
		}
	}
	return c.denial
}

func (n *node) wanted() bool { return n.pinned || n.listed }

func (c *Consumer) connectAll() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for address, n := range c.nodes {
		if n.attempt == nil {
			c.connect(address, n, c.subscribe)
		}
	}
}

// connect runs one connection to a node in the background. The lock is held.
func (c *Consumer) connect(address string, n *node, subscribe func(*conn) error) *attempt {
	a := &attempt{done: make(chan struct{})}
	n.attempt = a
	c.network.Go(func() {
		conn, err := c.dialer.dial(c.running, address, subscribe)
		subscribed := err == nil
		if subscribed {
			s := c.inbox.join(address, &conn.features)
			c.mu.Lock()
			n.refusal = nil
			c.mu.Unlock()
			close(a.done)
			c.log(LogLevelDebug, "subscribed", "node", address)
			err = c.serve(conn, s)
		}
		err = nameRefusal(err)

		c.mu.Lock()
		if n.attempt = nil; !n.wanted() {
			delete(c.nodes, address)
		}
		if n.failures++; subscribed {
			n.failures = 1
		}
		level := retryLevel(n.failures == 1)
		if turnedAway(err) {
			if n.refusal == nil {
				level = LogLevelError
			}
			n.refusal = err
		}
		c.mu.Unlock()
		if !subscribed {
			a.err = err
			close(a.done)
		}
		if c.running.Err() == nil {
			c.log(level, "no connection to the node", "node", address, "error", err)
			select {
			case <-time.After(time.Until(c.dialer.refusals.latest(address).until)):
				c.lost.raise()
			case <-c.running.Done():
			}
		}
	})
	return a
}
