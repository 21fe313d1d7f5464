package driver

import (
	"context"
	"fmt"
	"log"

	"example.com/strand/bench/internal/launch"
	"example.com/strand/bench/internal/load"
	"example.com/strand/clients/nsq"
)

// Strand is Strand's own client on a plain topic of one partition.
func Strand(ctx context.Context, b *launch.Broker) (load.Client, error) {
	h := nsqHTTP{b}
	return strandClient{http: h}, h.create(ctx, "&partition_num=1")
}

// The user of a broker that requires TLS, which lasts for one round on loopback.
const user, password = "bench", "bench-password"

// StrandTLS is Strand for a broker that requires TLS, as a user who may only use the queue.
func StrandTLS(ctx context.Context, b *launch.Broker) (load.Client, error) {
	admin, err := Admin(b)
	if err != nil {
		return nil, err
	}
	if err := admin.CreateUser(ctx, user, password, nsq.RoleNone); err != nil {
		return nil, err
	}
	const queue = "^" + Queue + "$"
	if err := admin.SetPermission(ctx, user, "/", nsq.Permission{Write: queue, Read: queue}); err != nil {
		return nil, err
	}
	return Strand(ctx, b)
}

// wayIn returns the settings and the lookup addresses that the broker calls for.
func wayIn(b *launch.Broker) (*nsq.Config, []string) {
	config := nsq.NewConfig()
	if b.TLS == nil {
		return config, b.Lookups()
	}
	config.TlsV1, config.TlsConfig, config.Username, config.Password = true, b.TLS.Config, user, password
	return config, []string{b.TLS.Lookup}
}

// Order is a channel's order, as the HTTP API spells it.
type Order string

// The orders that keep a key's messages in sequence.
const (
	KeyOrder       Order = "key"
	PartitionOrder Order = "partition"
)

// StrandOrdered is Strand's own client on an ordered topic.
func StrandOrdered(partitions int, order Order) Driver {
	return func(ctx context.Context, b *launch.Broker) (load.Client, error) {
		h := nsqHTTP{b}
		if err := h.create(ctx, fmt.Sprintf("&partition_num=%d&orderedmulti=true", partitions)); err != nil {
			return nil, err
		}
		return strandClient{http: h, ordered: true}, h.post(ctx, "/channel/setorder"+channelQuery+"&order="+string(order))
	}
}

type strandClient struct {
	http    nsqHTTP
	ordered bool
}

// Producer connects Strand's own client to the queue.
func Producer(b *launch.Broker) (*nsq.TopicProducerMgr, error) {
	config, lookups := wayIn(b)
	producer, err := nsq.NewTopicProducerMgr([]string{Queue}, config)
	if err != nil {
		return nil, err
	}
	producer.SetLogger(log.Default(), nsq.LogLevelError)
	if err := producer.ConnectToNSQLookupds(lookups); err != nil {
		producer.Stop()
		return nil, err
	}
	return producer, nil
}

func (c strandClient) Publisher() (load.Publisher, error) {
	producer, err := Producer(c.http.broker)
	return strandPublisher{producer}, err
}

type strandPublisher struct{ producer *nsq.TopicProducerMgr }

func (p strandPublisher) Publish(_ context.Context, key []byte, bodies [][]byte) error {
	switch {
	case key != nil:
		_, _, _, err := p.producer.PublishOrdered(Queue, key, bodies[0])
		return err
	case len(bodies) == 1:
		return p.producer.Publish(Queue, bodies[0])
	default:
		return p.producer.MultiPublish(Queue, bodies)
	}
}

func (p strandPublisher) Close() { p.producer.Stop() }

func (c strandClient) Consumer(_ context.Context, handlers int, handle func([]byte)) (load.Consumer, error) {
	return Subscribe(c.http.broker, c.ordered, handlers, func(m *nsq.Message) error {
		handle(m.Body)
		return nil
	})
}

// Subscribe has Strand's own client consume the queue.
func Subscribe(b *launch.Broker, ordered bool, handlers int, handle nsq.HandlerFunc) (load.Consumer, error) {
	config, lookups := wayIn(b)
	config.MaxInFlight = load.InFlight
	config.EnableOrdered = ordered
	consumer, err := nsq.NewConsumer(Queue, Queue, config)
	if err != nil {
		return nil, err
	}
	consumer.SetLogger(log.Default(), nsq.LogLevelError)
	consumer.AddConcurrentHandlers(handle, handlers)
	return nsqConsumer{nsqHTTP{b}, consumer.Stop, consumer.StopChan}.connected(consumer.ConnectToNSQLookupds(lookups))
}
