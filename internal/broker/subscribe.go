package broker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"example.com/strand/internal/admin"
	"example.com/strand/internal/catalog"
	"example.com/strand/internal/filter"
	"example.com/strand/internal/message"
)

// Client describes a connection, for the stats. Its text is the client's own.
type Client struct {
	ID, Hostname, UserAgent string
	RemoteAddress           string
	Connected               time.Time
	Revision                catalog.Revision // of the catalog when it connected
	Tag                     string
	SampleRate              int
	Snappy, Deflate         bool

	TLSVersion, TLSCipherSuite    string // empty without TLS
	Authed                        bool   // it sent AUTH
	AuthIdentity, AuthIdentityURL string
}

// Request asks for a subscription.
type Request struct {
	Topic, Channel string
	// Partition is the one to consume, which this node must lead. With
	// message.AnyPartition it is all that the node leads at any time and,
	// forwarded, any that would otherwise have no consumer.
	Partition message.Partition
	// Ordered switches a channel with no order to key order, for good.
	Ordered bool
	// Sequential is partition order for as long as the subscription lasts.
	Sequential bool
	NoCreate   bool          // the client may not make the topic
	Timeout    time.Duration // zero for the default
	Client     *Client

	Tag string // the dispatch tag whose messages it takes
	// Filter must be the channel's, unless the channel has no consumer: then it becomes the channel's.
	Filter *filter.Filter
	// Start first moves the channel on Partition, or on all with message.AnyPartition. They must have no other consumer.
	Start message.Start
}

// Subscribe attaches a consumer, with a RDY of zero. It returns once the
// channel is sure to get every later message.
func (b *Broker) Subscribe(ctx context.Context, req Request) (*Subscription, error) {
	if err := cmp.Or(admin.CheckTopic(req.Topic), admin.CheckChannel(req.Channel)); err != nil {
		return nil, err
	}
	if message.Ephemeral(req.Topic) || message.Ephemeral(req.Channel) {
		unlock, ok := b.ephemerals.await(req.Topic, subscribePatience)
		if !ok {
			return nil, fmt.Errorf("%w: an earlier change to topic %s waits for the controllers", admin.ErrUnavailable, req.Topic)
		}
		defer unlock()
		defer b.vacate(req.Topic) // in case this fails
	}
	if _, err := b.reconcile(req.Topic); err != nil {
		return nil, err
	}
	t, err := b.Topic(ctx, req.Topic, OnDemand(req.Partition, req.Ordered).unless(req.NoCreate))
	if err != nil {
		return nil, err
	}
	ch, err := t.admit(ctx, &req)
	if err != nil {
		return nil, err
	}
	s := newSubscription(t, ch, req)
	t.mu.Lock()
	t.subs[s] = struct{}{}
	closed := t.closed
	t.mu.Unlock()
	if closed {
		s.end(ErrUnavailable)
	}
	s.rewire()
	if err := s.err(); err != nil {
		s.leave()
		return nil, err
	}
	return s, nil
}

// admit returns the channel that req names, ready for its consumer to attach.
func (t *Topic) admit(ctx context.Context, req *Request) (ch catalog.Channel, err error) {
	if err := cmp.Or(t.serves(req.Partition), req.suits(t.Spec())); err != nil {
		return ch, err
	}
	// First, so that a consumer who is refused for its filter changes nothing.
	filter := req.Filter.String()
	if err := t.agreeOnFilter(ctx, req.Channel, filter); err != nil {
		return ch, err
	}
	if ch, err = t.channelFor(ctx, req); err != nil {
		return ch, err
	}
	if err := checkFilter(ch, filter); err != nil {
		return ch, err // another consumer has just made the channel
	}
	return ch, t.startAt(ctx, req)
}

// serves says why a consumer of number would get nothing. A partition that has
// failed keeps nobody from the others.
func (t *Topic) serves(number message.Partition) (err error) {
	if number != message.AnyPartition {
		return cmp.Or(checkPartition(t.Spec(), number), t.leads(number))
	}
	for i := range t.Spec().Partitions {
		if err = t.leads(message.Partition(i)); err == nil || errors.Is(err, ErrNotLeader) {
			return nil
		}
	}
	return err
}

func (t *Topic) leads(number message.Partition) error {
	p, err := t.leader(number)
	if err != nil {
		return err
	}
	return p.Err()
}

// channelFor returns the channel that req names, creating it or giving it order as need be.
func (t *Topic) channelFor(ctx context.Context, req *Request) (catalog.Channel, error) {
	self := t.b.self.ID
	ch, exists := t.Spec().Channel(req.Channel)
	if !exists && t.Spec().NoAutoChannels && !message.Ephemeral(req.Channel) {
		return ch, fmt.Errorf("%w: %s, and topic %s makes none on demand", catalog.ErrChannelNotFound, req.Channel, t.name)
	}
	ready := func() bool {
		return exists && ch.Settled && (!req.Ordered || ch.Order != catalog.OrderNone) &&
			(!message.Ephemeral(ch.Name) || slices.Contains(ch.Users, self))
	}
	if ready() && (!message.Ephemeral(ch.Name) || !t.leaving.Load()) {
		return ch, nil
	}
	err := t.b.OpenChannel(ctx, catalog.CreateChannel{Topic: t.name, Channel: req.Channel, Ordered: req.Ordered, User: self, Filter: req.Filter.String()})
	if now, _ := t.b.reconcile(t.name); now != t {
		return ch, cmp.Or(err, ErrUnavailable)
	}
	// A settled channel misses nothing on a partition that is out of action.
	if ch, exists = t.Spec().Channel(req.Channel); ready() && (errors.Is(err, ErrUnavailable) || errors.Is(err, admin.ErrUnavailable)) {
		return ch, nil
	}
	return ch, err
}

// Close ends the subscription and requeues what it has in flight. An ephemeral
// channel goes with its last consumer.
func (s *Subscription) Close() {
	s.leave()
	if t := s.topic; message.Ephemeral(s.channel.Name) {
		t.b.vacateWithin(t.name, leavePatience)
	}
}

func (s *Subscription) leave() {
	s.Stop()
	s.detach()
	t := s.topic
	t.mu.Lock()
	delete(t.subs, s)
	t.mu.Unlock()
}
