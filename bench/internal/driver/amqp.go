package driver

import (
	"context"
	"errors"
	"sync"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"example.com/strand/bench/internal/launch"
	"example.com/strand/bench/internal/load"
)

// ackEvery is how many deliveries one multiple-ack covers.
const ackEvery = 100

// AMQP is amqp091-go on a durable queue of RabbitMQ's queueType, with persistent
// messages and confirms. Every client uses the first node, which leads the queue
// because it was declared there.
func AMQP(queueType string) Driver {
	return func(_ context.Context, b *launch.Broker) (load.Client, error) {
		client := amqpClient(b.Nodes[0].Address)
		conn, err := client.dial(func(channel *amqp.Channel) error {
			_, err := channel.QueueDeclare(Queue, true, false, false, false, amqp.Table{amqp.QueueTypeArg: queueType})
			return err
		})
		if err != nil {
			return nil, err
		}
		conn.Close()
		return client, nil
	}
}

type amqpClient string

// amqpConn has one channel: publishers that share it share multiple-confirms.
type amqpConn struct {
	conn    *amqp.Connection
	channel *amqp.Channel
}

func (address amqpClient) dial(prepare func(*amqp.Channel) error) (c amqpConn, err error) {
	if c.conn, err = amqp.Dial("amqp://" + string(address)); err != nil {
		return c, err
	}
	if c.channel, err = c.conn.Channel(); err == nil {
		err = prepare(c.channel)
	}
	if err != nil {
		c.Close()
	}
	return c, err
}

func (c amqpConn) Close() { _ = c.conn.CloseDeadline(time.Now().Add(5 * time.Second)) }

func (address amqpClient) Publisher() (load.Publisher, error) {
	return address.dial(func(channel *amqp.Channel) error { return channel.Confirm(false) })
}

func (c amqpConn) Publish(ctx context.Context, _ []byte, bodies [][]byte) error {
	confirms := make([]*amqp.DeferredConfirmation, len(bodies))
	for i, body := range bodies {
		var err error
		confirms[i], err = c.channel.PublishWithDeferredConfirm("", Queue, false, false, amqp.Publishing{DeliveryMode: amqp.Persistent, Body: body})
		if err != nil {
			return err
		}
	}
	for _, confirm := range confirms {
		acked, err := confirm.WaitContext(ctx)
		if err != nil {
			return err
		}
		if !acked {
			return errors.New("the broker refused a message or closed the channel")
		}
	}
	return nil
}

// Consumer handles messages on one goroutine, as multiple-acks require.
func (address amqpClient) Consumer(_ context.Context, _ int, handle func([]byte)) (load.Consumer, error) {
	var deliveries <-chan amqp.Delivery
	conn, err := address.dial(func(channel *amqp.Channel) (err error) {
		if err = channel.Qos(load.InFlight, 0, false); err == nil {
			deliveries, err = channel.Consume(Queue, "", false, false, false, false, nil)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	c := &amqpConsumer{conn: conn}
	c.handler.Go(func() {
		for d := range deliveries {
			c.mu.Lock()
			handle(d.Body)
			c.handled = d.DeliveryTag
			_ = c.ack(ackEvery) // a failure closes the channel, which fails the run
			c.mu.Unlock()
		}
	})
	return c, nil
}

type amqpConsumer struct {
	conn    amqpConn
	handler sync.WaitGroup

	mu             sync.Mutex
	handled, acked uint64 // delivery tags
}

// ack acknowledges what is handled, if that is at least due messages.
func (c *amqpConsumer) ack(due uint64) error {
	if c.handled-c.acked < due {
		return nil
	}
	c.acked = c.handled
	return c.conn.channel.Ack(c.handled, true)
}

// Outstanding cannot ask for a count of unacknowledged messages in AMQP, but a
// channel answers in order: the reply shows that the last ack has arrived.
func (c *amqpConsumer) Outstanding(context.Context) (int, error) {
	c.mu.Lock()
	err := c.ack(1)
	c.mu.Unlock()
	if err != nil {
		return 0, err
	}
	q, err := c.conn.channel.QueueDeclarePassive(Queue, true, false, false, false, nil)
	return q.Messages, err
}

func (c *amqpConsumer) Close() {
	c.conn.Close()
	c.handler.Wait()
}
