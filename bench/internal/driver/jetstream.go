package driver

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"example.com/strand/bench/internal/launch"
	"example.com/strand/bench/internal/load"
)

// JetStream is nats.go on a file stream with a copy on each node. The stream keeps
// acknowledged messages, as Strand does, which spares it a work queue's deletions.
// Publishers use the stream's leader, and the consumer its own, which saves each a hop.
func JetStream(ctx context.Context, b *launch.Broker) (load.Client, error) {
	client := natsClient{nodes: b.Nodes, leader: b.Nodes[0].Address}
	conn, err := dialNATS(client.leader)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	config := jetstream.StreamConfig{Name: Queue, Storage: jetstream.FileStorage, Replicas: len(b.Nodes)}
	client.leader, err = client.awaitLeader(ctx, func(ctx context.Context) (*jetstream.ClusterInfo, error) {
		stream, err := conn.js.CreateStream(ctx, config)
		if err != nil {
			return nil, err
		}
		return stream.CachedInfo().Cluster, nil
	})
	return client, err
}

type natsClient struct {
	nodes  []launch.Node
	leader string // the address of the stream's
}

// awaitLeader repeats create, which a cluster that has just formed may refuse or
// ignore, until what it made has all its replicas. It returns the leader's address.
func (c natsClient) awaitLeader(ctx context.Context, create func(context.Context) (*jetstream.ClusterInfo, error)) (string, error) {
	for {
		attempt, cancel := context.WithTimeout(ctx, 5*time.Second)
		group, err := create(attempt)
		cancel()
		if err == nil && len(c.nodes) == 1 {
			return c.nodes[0].Address, nil
		}
		if err == nil && group != nil && len(group.Replicas) == len(c.nodes)-1 {
			leader := slices.IndexFunc(c.nodes, func(n launch.Node) bool { return n.Name == group.Leader })
			if leader >= 0 && !slices.ContainsFunc(group.Replicas, func(p *jetstream.PeerInfo) bool { return !p.Current }) {
				return c.nodes[leader].Address, nil
			}
		}
		select {
		case <-ctx.Done():
			return "", errors.Join(fmt.Errorf("no leader with all its replicas: %w", context.Cause(ctx)), err)
		case <-time.After(100 * time.Millisecond):
		}
	}
}

type natsConn struct{ js jetstream.JetStream }

func dialNATS(address string) (natsConn, error) {
	conn, err := nats.Connect(address, nats.NoReconnect())
	if err != nil {
		return natsConn{}, err
	}
	js, err := jetstream.New(conn)
	if err != nil {
		conn.Close()
	}
	return natsConn{js}, err
}

func (c natsClient) Publisher() (load.Publisher, error) { return dialNATS(c.leader) }

// Publish keeps a whole call in flight. It serves single messages too, where it
// saves the timer that the blocking call would start for each.
func (c natsConn) Publish(ctx context.Context, _ []byte, bodies [][]byte) error {
	confirms := make([]jetstream.PubAckFuture, len(bodies))
	for i, body := range bodies {
		var err error
		if confirms[i], err = c.js.PublishAsync(Queue, body); err != nil {
			return err
		}
	}
	for _, confirm := range confirms {
		select {
		case <-confirm.Ok():
		case err := <-confirm.Err():
			return err
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	return nil
}

func (c natsConn) Close() { c.js.Conn().Close() }

// createConsumer returns the address of the consumer's leader.
func (c natsClient) createConsumer(ctx context.Context) (string, error) {
	conn, err := dialNATS(c.leader)
	if err != nil {
		return "", err
	}
	defer conn.Close()
	config := jetstream.ConsumerConfig{Durable: Queue, AckPolicy: jetstream.AckExplicitPolicy, MaxAckPending: load.InFlight}
	return c.awaitLeader(ctx, func(ctx context.Context) (*jetstream.ClusterInfo, error) {
		consumer, err := conn.js.CreateConsumer(ctx, Queue, config)
		if err != nil {
			return nil, err
		}
		return consumer.CachedInfo().Cluster, nil
	})
}

// Consumer pulls continuously, and handles messages on the library's one goroutine.
func (c natsClient) Consumer(ctx context.Context, _ int, handle func([]byte)) (load.Consumer, error) {
	leader, err := c.createConsumer(ctx)
	if err != nil {
		return nil, err
	}
	conn, err := dialNATS(leader)
	if err != nil {
		return nil, err
	}
	sub := natsConsumer{conn: conn}
	sub.consumer, err = conn.js.Consumer(ctx, Queue, Queue)
	if err == nil {
		sub.pull, err = sub.consumer.Consume(func(m jetstream.Msg) {
			handle(m.Data())
			_ = m.Ack() // one that fails stays outstanding, which fails the run
		}, jetstream.PullMaxMessages(load.InFlight))
	}
	if err != nil {
		conn.Close()
		return nil, err
	}
	return sub, nil
}

type natsConsumer struct {
	conn     natsConn
	consumer jetstream.Consumer
	pull     jetstream.ConsumeContext
}

func (c natsConsumer) Outstanding(ctx context.Context) (int, error) {
	info, err := c.consumer.Info(ctx)
	if err != nil {
		return 0, err
	}
	return info.NumAckPending + int(info.NumPending), nil
}

func (c natsConsumer) Close() {
	c.pull.Stop()
	c.conn.Close()
}
