package driver

import (
	"context"
	"time"

	gonsq "github.com/nsqio/go-nsq"

	"example.com/strand/bench/internal/launch"
	"example.com/strand/bench/internal/load"
)

// GoNSQ is nsqio/go-nsq, set up alike for Strand and for nsqd.
func GoNSQ(ctx context.Context, b *launch.Broker) (load.Client, error) {
	return goNSQ{b}, nsqHTTP{b}.create(ctx, "")
}

type goNSQ struct{ broker *launch.Broker }

func goNSQConfig() *gonsq.Config {
	config := gonsq.NewConfig()
	config.MaxInFlight = load.InFlight
	config.WriteTimeout = 30 * time.Second
	// The largest buffer that nsqd allows saves it system calls, and the shortest
	// timeout keeps it from sitting on a round's last messages.
	config.OutputBufferSize = 64 << 10
	config.OutputBufferTimeout = 25 * time.Millisecond
	return config
}

func (c goNSQ) Publisher() (load.Publisher, error) {
	producer, err := gonsq.NewProducer(c.broker.Nodes[0].Address, goNSQConfig())
	if err != nil {
		return nil, err
	}
	producer.SetLogger(nil, gonsq.LogLevelError)
	return goNSQPublisher{producer}, producer.Ping()
}

type goNSQPublisher struct{ producer *gonsq.Producer }

func (p goNSQPublisher) Publish(_ context.Context, _ []byte, bodies [][]byte) error {
	if len(bodies) == 1 {
		return p.producer.Publish(Queue, bodies[0])
	}
	return p.producer.MultiPublish(Queue, bodies)
}

func (p goNSQPublisher) Close() { p.producer.Stop() }

func (c goNSQ) Consumer(_ context.Context, handlers int, handle func([]byte)) (load.Consumer, error) {
	consumer, err := gonsq.NewConsumer(Queue, Queue, goNSQConfig())
	if err != nil {
		return nil, err
	}
	consumer.SetLogger(nil, gonsq.LogLevelError)
	consumer.AddConcurrentHandlers(gonsq.HandlerFunc(func(m *gonsq.Message) error {
		handle(m.Body)
		return nil
	}), handlers)
	return nsqConsumer{nsqHTTP(c), consumer.Stop, consumer.StopChan}.connected(consumer.ConnectToNSQD(c.broker.Nodes[0].Address))
}
