package nsq

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/spaolacci/murmur3"

	"example.com/strand/internal/message"
)

// TopicProducerMgr publishes to any topic, over one connection to each node.
// Share one between goroutines: their calls then share batches.
type TopicProducerMgr struct {
	logging
	cfg       Config
	dialer    *dialer
	directory *directory
	node      string // if set, it is the only seed, and directory is not asked
	ownHash   bool
	ctx       context.Context
	cancel    context.CancelCauseFunc
	wg        sync.WaitGroup
	clock     *time.Timer

	// mu guards the rest, and every topic, lane, batch and link.
	mu      sync.Mutex
	stopped bool
	ticking bool
	ledger  ledger
	topics  map[string]*topic
	busy    map[*topic]struct{} // those that may hold batches
	links   map[string]*link

	nodes     []string // that the latest route named
	seeds     []string // that the user or the latest lookup named
	lookingUp bool
}

// NewTopicProducerMgr returns a producer, which connects when first used. The
// names in topics are only checked: it can publish to others too.
func NewTopicProducerMgr(topics []string, cfg *Config) (*TopicProducerMgr, error) {
	if err := cfg.Validate(); err != nil {
		return nil, err
	}
	for _, name := range topics {
		if err := message.CheckName(name); err != nil {
			return nil, fmt.Errorf("topic %w", err)
		}
	}
	p := &TopicProducerMgr{
		logging:   logging{structured: cfg.Logger},
		cfg:       cfg.redacted(),
		directory: newDirectory(cfg),
		clock:     time.NewTimer(tickInterval),
		ledger:    ledger{reportable: newSignal(), backlogs: map[chan *ProducerTransaction]*backlog{}},
		topics:    map[string]*topic{},
		busy:      map[*topic]struct{}{},
		links:     map[string]*link{},
	}
	if p.cfg.Hasher == nil {
		p.cfg.Hasher = murmur3.New32()
	}
	p.cfg.DesiredTag, p.cfg.ExtFilter = "", "" // a consumer may share the Config
	p.dialer = newDialer(&p.cfg, cfg.secret())
	p.ownHash = !isMurmur3(p.cfg.Hasher)
	p.ctx, p.cancel = context.WithCancelCause(context.Background())
	p.wg.Go(p.keepTime)
	p.wg.Go(p.sendReports)
	return p, nil
}

// ConnectToNSQLookupd adds a lookup address: host:port, or a URL. It does not
// wait, and fails only for a malformed address.
func (p *TopicProducerMgr) ConnectToNSQLookupd(address string) error {
	return p.directory.add(address)
}

// ConnectToNSQLookupds adds several lookup addresses.
func (p *TopicProducerMgr) ConnectToNSQLookupds(addresses []string) error {
	return p.directory.add(addresses...)
}

// ConnectToSeeds adds the Config's LookupdSeeds.
func (p *TopicProducerMgr) ConnectToSeeds() error { return p.directory.add(p.cfg.LookupdSeeds...) }

// AddLookupdNodes adds lookup addresses, and logs those that are malformed.
func (p *TopicProducerMgr) AddLookupdNodes(addresses []string) {
	for _, address := range addresses {
		if err := p.directory.add(address); err != nil {
			p.log(LogLevelError, "lookup address ignored", "error", err)
		}
	}
}

// Stop refuses new calls, waits for the outcome of those that are queued, which
// takes at most PubTimeout, and closes the connections.
func (p *TopicProducerMgr) Stop() { _ = p.StopContext(context.Background()) }

// StopContext is Stop. If ctx ends first, it fails the calls that are still
// queued and returns the context's error.
func (p *TopicProducerMgr) StopContext(ctx context.Context) (err error) {
	p.mu.Lock()
	p.stopped = true
	p.ledger.changed.announce()
	for p.ledger.queuedBytes > 0 && err == nil {
		err = p.awaitChange(ctx)
	}
	for t := range p.busy {
		t.abort(ErrClosed)
	}
	p.cancel(ErrClosed)
	p.mu.Unlock()
	p.wg.Wait()
	return err
}

// awaitChange lets go of the lock until the ledger changes or ctx ends.
func (p *TopicProducerMgr) awaitChange(ctx context.Context) error {
	changed := p.ledger.changed.next()
	p.mu.Unlock()
	defer p.mu.Lock()
	select {
	case <-changed:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Producer is a TopicProducerMgr that starts from one node's TCP address and
// needs no lookup. It learns of the other nodes from that one.
type Producer struct {
	*TopicProducerMgr
}

// NewProducer returns a producer for the node at address, which connects when
// first used.
func NewProducer(address string, cfg *Config) (*Producer, error) {
	if err := checkNodeAddress(address); err != nil {
		return nil, err
	}
	p, err := NewTopicProducerMgr(nil, cfg)
	if err != nil {
		return nil, err
	}
	p.node, p.seeds = address, []string{address}
	return &Producer{p}, nil
}

// Ping checks that the node accepts a new connection, and the login.
func (p *Producer) Ping() error {
	if p.ctx.Err() != nil {
		return ErrClosed
	}
	c, err := p.dialer.dial(p.ctx, p.node, nil)
	if err == nil {
		c.close()
	}
	return err
}

// String returns the node's address.
func (p *Producer) String() string { return p.node }
