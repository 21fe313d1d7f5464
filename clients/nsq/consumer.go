package nsq

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"example.com/strand/internal/message"
)

// Consumer runs handlers on the messages of one channel, from every partition
// of its topic. It reconnects by itself until Stop.
type Consumer struct {
	// StopChan is closed when the consumer has stopped.
	StopChan chan int

	logging
	topic, channel string
	cfg            Config
	dialer         *dialer
	directory      *directory
	inbox          *inbox
	starts         starts
	lost           signal // a node needs to be dialled again
	stale          signal // a lookup is due

	running  context.Context // ends with Stop
	stop     context.CancelCauseFunc
	draining context.Context // ends when there is no more time to drain
	abort    context.CancelCauseFunc
	network  sync.WaitGroup
	handlers sync.WaitGroup

	mu       sync.Mutex
	watching bool
	roaming  bool // it was given a lookup address, and so goes to any node
	nodes    map[string]*node
	denial   error // of the latest lookup
}

// ConsumerStats counts a consumer's messages and live connections.
type ConsumerStats struct {
	MessagesReceived uint64
	MessagesFinished uint64
	MessagesRequeued uint64
	MessagesRejected uint64 // by Reject or MaxAttempts, even if the broker then requeued them
	Connections      int
}

// NewConsumer returns a consumer. Add its handlers, then connect it. The topic
// and channel are created if they are missing.
func NewConsumer(topic, channel string, cfg *Config) (*Consumer, error) {
	if err := cfg.Validate(); err != nil {
		return nil, err
	}
	if err := message.CheckName(topic); err != nil {
		return nil, fmt.Errorf("topic %w", err)
	}
	if err := message.CheckName(channel); err != nil {
		return nil, fmt.Errorf("channel %w", err)
	}
	c := &Consumer{
		StopChan:  make(chan int),
		logging:   logging{structured: cfg.Logger, attrs: []any{"topic", topic, "channel", channel}},
		topic:     topic,
		channel:   channel,
		cfg:       cfg.redacted(),
		directory: newDirectory(cfg),
		starts:    starts{pending: map[int]message.Start{}},
		lost:      newSignal(),
		stale:     newSignal(),
		nodes:     map[string]*node{},
	}
	c.dialer = newDialer(&c.cfg, cfg.secret())
	c.inbox = newInbox(&c.cfg)
	c.inbox.barrier = routeCommand(topic, cfg.EnableOrdered, false)
	c.running, c.stop = context.WithCancelCause(context.Background())
	c.draining, c.abort = context.WithCancelCause(context.Background())
	return c, nil
}

// Stats returns the counts so far.
func (c *Consumer) Stats() *ConsumerStats {
	in := c.inbox
	in.mu.Lock()
	defer in.mu.Unlock()
	stats := in.stats
	return &stats
}

// ChangeMaxInFlight sets the cap on unacknowledged messages. Zero pauses delivery.
func (c *Consumer) ChangeMaxInFlight(n int) {
	c.inbox.resize(func(w *window) { w.fixed, w.isFixed = max(n, 0), true })
}

// IsStarved reports whether some connection's share of MaxInFlight is nearly
// used up, so that a handler that gathers messages should respond to them now.
func (c *Consumer) IsStarved() bool { return c.inbox.starved() }

// Stop asks for no more messages, lets the handlers finish those that have
// arrived, and closes StopChan once the broker has read the responses. After
// DrainTimeout it disconnects, and the broker requeues the rest. With nothing
// left to handle, it gives a silent broker two seconds. Stop does not wait, so
// a handler may call it.
func (c *Consumer) Stop() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.running.Err() == nil {
		c.stop(ErrClosed)
		go c.drain()
	}
}

// StopContext stops the consumer and waits for it. If ctx ends first, it cuts
// the drain short. It returns an error if the drain did not complete.
func (c *Consumer) StopContext(ctx context.Context) error {
	c.Stop()
	select {
	case <-c.StopChan:
	case <-ctx.Done():
		c.abort(ctx.Err())
		<-c.StopChan
	}
	if err := context.Cause(c.draining); !errors.Is(err, ErrClosed) {
		return err
	}
	return nil
}

func (c *Consumer) drain() {
	defer close(c.StopChan)
	overdue := fmt.Errorf("not drained within DrainTimeout: %w", context.DeadlineExceeded)
	ctx, cancel := context.WithTimeoutCause(c.draining, c.cfg.DrainTimeout, overdue)
	defer cancel()
	defer context.AfterFunc(ctx, func() { c.abort(context.Cause(ctx)) })()

	c.inbox.drain()
	c.network.Wait()
	c.inbox.close()
	// A handler cannot be interrupted, so one that is stuck is left behind.
	go func() {
		c.handlers.Wait()
		c.abort(ErrClosed)
	}()
	<-c.draining.Done()
	if err := context.Cause(c.draining); !errors.Is(err, ErrClosed) {
		c.log(LogLevelWarning, "stopped with messages unfinished; the broker will deliver them again", "error", err)
	}
}
