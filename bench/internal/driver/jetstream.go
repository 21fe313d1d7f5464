package driver

import (
	"context"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"example.com/strand/bench/internal/launch"
	"example.com/strand/bench/internal/load"
)

// JetStream is nats.go on a file stream. The stream keeps acknowledged messages,
// as Strand does, which spares it a work queue's deletions.
func JetStream(ctx context.Context, b *launch.Broker) (load.Client, error) {
	client := natsClient(b.Address)
	conn, err := client.dial()
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	_, err = conn.js.CreateStream(ctx, jetstream.StreamConfig{Name: queue, Storage: jetstream.FileStorage})
	return client, err
}

type natsClient string

type natsConn struct{ js jetstream.JetStream }

func (address natsClient) dial() (natsConn, error) {
	conn, err := nats.Connect(string(address), nats.NoReconnect())
	if err != nil {
		return natsConn{}, err
	}
	js, err := jetstream.New(conn)
	if err != nil {
		conn.Close()
	}
	return natsConn{js}, err
}

func (address natsClient) Publisher() (load.Publisher, error) { return address.dial() }

// Publish keeps a whole call in flight. It serves single messages too, where it
// saves the timer that the blocking call would start for each.
func (c natsConn) Publish(ctx context.Context, _ []byte, bodies [][]byte) error {
	confirms := make([]jetstream.PubAckFuture, len(bodies))
	for i, body := range bodies {
		var err error
		if confirms[i], err = c.js.PublishAsync(queue, body); err != nil {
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

// Consumer pulls continuously, and handles messages on the library's one goroutine.
func (address natsClient) Consumer(ctx context.Context, _ int, handle func([]byte)) (load.Consumer, error) {
	conn, err := address.dial()
	if err != nil {
		return nil, err
	}
	c := natsConsumer{conn: conn}
	c.consumer, err = conn.js.CreateConsumer(ctx, queue, jetstream.ConsumerConfig{
		Durable: queue, AckPolicy: jetstream.AckExplicitPolicy, MaxAckPending: load.InFlight,
	})
	if err == nil {
		c.pull, err = c.consumer.Consume(func(m jetstream.Msg) {
			handle(m.Data())
			_ = m.Ack() // one that fails stays outstanding, which fails the run
		}, jetstream.PullMaxMessages(load.InFlight))
	}
	if err != nil {
		conn.Close()
		return nil, err
	}
	return c, nil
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
