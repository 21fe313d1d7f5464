package controller

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"sync"
	"time"

	"example.com/strand/internal/catalog"
	"example.com/strand/internal/peer"
)

const (
	// askAgainAfter spaces out requests that a leader could not serve just then.
	askAgainAfter = 20 * time.Millisecond
	// outageAfter is longer without a session than an election accounts for.
	outageAfter = 3 * time.Second
)

// JoinConfig says who joins which cluster.
type JoinConfig struct {
	// Addresses are the TCP addresses of any of the members.
	Addresses []string
	Node      catalog.NodeID
	// Cluster is zero for a node that has never joined one.
	Cluster catalog.ClusterID
	// Seen is the latest catalog that the node has acted on. One that does not descend from it is refused.
	Seen catalog.Mark
	// Dial defaults to peer.TCP, and Logger to slog.Default.
	Dial   peer.Dialer
	Logger *slog.Logger
}

// Client keeps a copy of the catalog, and a session with whichever member
// leads. It is safe for concurrent use.
type Client struct {
	config JoinConfig
	state  *catalog.State
	member *Member // nil for a node
	token  uint64

	joined  chan struct{} // closed when the first session opens
	failed  chan error
	ctx     context.Context // ends with ErrClosed or a final refusal
	cancel  context.CancelCauseFunc
	running sync.WaitGroup

	// Only run's goroutine uses these.
	leader  string // as last logged
	suspect bool   // state is not known to be a past state of the leader's

	mu       sync.Mutex
	link     *link         // nil between sessions
	relinked chan struct{} // closed when link changes
	lostAt   time.Time     // when the last session ended
	roster   []MemberInfo
	life     catalog.Life
}

// Join returns once a leader has sent the catalog. ctx bounds only that wait.
func Join(ctx context.Context, config JoinConfig) (*Client, error) {
	if len(config.Addresses) == 0 || config.Node == 0 {
		return nil, errors.New("joining a cluster needs an address and a node id")
	}
	c := newClient(config, catalog.New())
	c.running.Go(c.run)
	var err error
	select {
	case <-c.joined:
		return c, nil
	case err = <-c.failed:
	case <-ctx.Done():
		err = context.Cause(ctx)
	}
	return nil, errors.Join(fmt.Errorf("join the cluster: %w", err), c.Close())
}

func newClient(config JoinConfig, state *catalog.State) *Client {
	if config.Logger = cmp.Or(config.Logger, slog.Default()); config.Dial == nil {
		config.Dial = peer.TCP
	}
	c := &Client{
		config: config, state: state, token: rand.Uint64(), suspect: true, lostAt: time.Now(),
		joined: make(chan struct{}), failed: make(chan error, 1), relinked: make(chan struct{}),
	}
	c.ctx, c.cancel = context.WithCancelCause(context.Background())
	return c
}

// run holds one session after another, until Close or a final refusal.
func (c *Client) run() {
	var logged string
	for {
		socket, err := c.search()
		opened := false
		if err == nil {
			opened, err = c.follow(socket)
		}
		switch {
		case c.ctx.Err() != nil:
			return
		case isFinal(err):
			c.fail(err)
			return
		case opened:
			c.config.Logger.Debug("the session with the leader ended", "error", err)
			logged = ""
			continue
		}
		if _, refused := errors.AsType[*peer.Refusal](err); refused && err.Error() != logged {
			logged = err.Error()
			c.config.Logger.Warn("the leading nsqlookupd opens no session yet", "error", err)
		}
		pause(c.ctx, 5*askAgainAfter)
	}
}

func (c *Client) fail(err error) {
	c.cancel(err)
	select {
	case c.failed <- err:
	default:
	}
}

// cluster is zero only while it is not known.
func (c *Client) cluster() catalog.ClusterID {
	if c.config.Cluster != 0 || !isClosed(c.joined) {
		return c.config.Cluster
	}
	return c.state.Cluster()
}

// current returns the open session, if any, and a channel that is closed when that changes.
func (c *Client) current() (*link, <-chan struct{}) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.link, c.relinked
}

func (c *Client) setLink(l *link) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.link != nil {
		c.lostAt = time.Now()
	}
	close(c.relinked)
	c.link, c.relinked = l, make(chan struct{})
}

// HasQuorum reports whether there is a session with a leader. Without one, Catalog may be stale.
func (c *Client) HasQuorum() bool {
	l, _ := c.current()
	return l != nil
}

// untilOutage is what remains of outageAfter, while there is no session.
func (c *Client) untilOutage() time.Duration {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.link != nil {
		return outageAfter
	}
	return outageAfter - time.Since(c.lostAt)
}

// members returns the roster as last heard. It must not be changed.
func (c *Client) members() []MemberInfo {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.roster
}

// Catalog returns the copy, which is the same for the client's whole life.
// Rather than take it backwards, the client fails. Change it only through Propose.
func (c *Client) Catalog() *catalog.State { return c.state }

// Propose returns the catalog's answer to cmd, once Catalog shows it. It tries
// leader after leader, so cmd may be applied more than once. If ctx ends first,
// the error wraps both its cause and ErrUnavailable.
//
// A deadline on ctx means that somebody is waiting, so during an outage the call
// fails at once with ErrUnavailable. Only a node's own StartNode waits regardless.
func (c *Client) Propose(ctx context.Context, cmd catalog.Command) error {
	data, err := catalog.Encode(cmd)
	if err != nil {
		return err
	}
	_, hurried := ctx.Deadline()
	if start, ok := cmd.(catalog.StartNode); ok && start.Node.ID == c.config.Node {
		hurried = false
		c.mu.Lock()
		c.life = max(c.life, start.Node.Life)
		c.mu.Unlock()
	}
	for ctx.Err() == nil && c.ctx.Err() == nil {
		var again <-chan time.Time
		l, relinked := c.current()
		if l != nil {
			if err := l.ask(ctx, kindPropose, data); !errors.Is(err, ErrUnavailable) {
				return err
			}
			again = time.After(askAgainAfter)
		} else if hurried {
			left := c.untilOutage()
			if left <= 0 {
				return ErrUnavailable
			}
			again = time.After(left)
		}
		select {
		case <-relinked:
		case <-again:
		case <-ctx.Done():
		case <-c.ctx.Done():
		}
	}
	if c.ctx.Err() != nil {
		return context.Cause(c.ctx)
	}
	return fmt.Errorf("%w: %w", ErrUnavailable, context.Cause(ctx))
}

// Failed yields an error if the cluster refuses the node for good.
func (c *Client) Failed() <-chan error { return c.failed }

// Close ends the session. It may be called again.
func (c *Client) Close() error {
	c.cancel(ErrClosed)
	c.running.Wait()
	return nil
}
