package driver

import (
	"context"
	"sync/atomic"

	"example.com/strand/bench/internal/launch"
	"example.com/strand/bench/internal/load"
	"example.com/strand/clients/nsq"
)

// Admin manages the broker.
func Admin(b *launch.Broker) (*nsq.Admin, error) { return nsq.NewAdmin(b.Lookups()[0]) }

// configured is Strand, after a change to its queue.
func configured(ctx context.Context, b *launch.Broker, change func(*nsq.Admin) error) (load.Client, error) {
	admin, err := Admin(b)
	if err != nil {
		return nil, err
	}
	client, err := Strand(ctx, b)
	if err != nil {
		return nil, err
	}
	return client, change(admin)
}

// StrandTraced is Strand with tracing switched on for the topic.
func StrandTraced(ctx context.Context, b *launch.Broker) (load.Client, error) {
	return configured(ctx, b, func(a *nsq.Admin) error { return a.SetTracing(ctx, Queue, "", true) })
}

// StrandPolicy is Strand with a policy on the channel.
func StrandPolicy(policy nsq.Policy) Driver {
	return func(ctx context.Context, b *launch.Broker) (load.Client, error) {
		return configured(ctx, b, func(a *nsq.Admin) error { return a.SetPolicy(ctx, Queue, Queue, policy) })
	}
}

// StrandTraceIDs is Strand with a trace id of its own on every message, and a call for each.
func StrandTraceIDs(ctx context.Context, b *launch.Broker) (load.Client, error) {
	client, err := Strand(ctx, b)
	var last atomic.Uint64
	return customClient{client, b, func(p *nsq.TopicProducerMgr, bodies [][]byte) error {
		for _, body := range bodies {
			if _, _, _, err := p.PublishAndTrace(Queue, last.Add(1), body); err != nil {
				return err
			}
		}
		return nil
	}}, err
}

// StrandFiltered is Strand with two headers on every message, and a filter that passes every second one.
func StrandFiltered(ctx context.Context, b *launch.Broker) (load.Client, error) {
	client, err := configured(ctx, b, func(a *nsq.Admin) error {
		return a.SetFilter(ctx, Queue, Queue, nsq.FilterEqual("region", "eu"))
	})
	headers := map[bool]*nsq.MsgExt{
		false: {Custom: map[string]string{"kind": "payment", "region": "eu"}},
		true:  {Custom: map[string]string{"kind": "payment", "region": "us"}},
	}
	return filteredClient{customClient{client, b, func(p *nsq.TopicProducerMgr, bodies [][]byte) error {
		exts := make([]*nsq.MsgExt, len(bodies))
		for i, body := range bodies {
			exts[i] = headers[filteredClient{}.Withholds(body)]
		}
		return p.MultiPublishWithJsonExt(Queue, bodies, exts)
	}}}, err
}

type filteredClient struct{ load.Client }

func (filteredClient) Withholds(body []byte) bool { return load.Number(body)%2 == 1 }

// customClient has its own way to publish.
type customClient struct {
	load.Client
	broker *launch.Broker
	send   func(*nsq.TopicProducerMgr, [][]byte) error
}

func (c customClient) Publisher() (load.Publisher, error) {
	producer, err := Producer(c.broker)
	return customPublisher{strandPublisher{producer}, c.send}, err
}

type customPublisher struct {
	strandPublisher
	send func(*nsq.TopicProducerMgr, [][]byte) error
}

func (p customPublisher) Publish(_ context.Context, _ []byte, bodies [][]byte) error {
	return p.send(p.producer, bodies)
}
