package feature

import (
	"context"
	"math/rand/v2"
	"time"

	"example.com/strand/bench/internal/driver"
	"example.com/strand/bench/internal/launch"
	"example.com/strand/bench/internal/load"
	"example.com/strand/clients/nsq"
)

// randomDelay is in whole milliseconds, from least up to twice that.
func randomDelay(least time.Duration) time.Duration {
	return (least + rand.N(least)).Truncate(time.Millisecond)
}

// FillDelayed publishes messages that fall due in one to two hours, and returns once all are in the index.
func FillDelayed(ctx context.Context, b *launch.Broker, count int) error {
	err := fill(ctx, b, count, func(p *nsq.TopicProducerMgr, bodies [][]byte) error {
		exts := make([]*nsq.MsgExt, len(bodies))
		for i := range exts {
			exts[i] = &nsq.MsgExt{Delay: randomDelay(time.Hour)}
		}
		return p.MultiPublishWithJsonExt(driver.Queue, bodies, exts)
	})
	if err != nil {
		return err
	}
	return AwaitIndexed(ctx, b, count)
}

// AwaitIndexed waits until the channel has count messages in the index, and no others.
func AwaitIndexed(ctx context.Context, b *launch.Broker, count int) error {
	_, err := await(ctx, b, "every delayed message to be in the index", func(s driver.Stats) bool {
		return s.Indexed == count && s.Deferred == count && s.Depth+s.InFlight == 0
	})
	return err
}

// Beside returns a client for a channel that is drained when only so many delayed messages are left.
func Beside(client load.Client, delayed int) load.Client { return besideClient{client, delayed} }

type besideClient struct {
	load.Client
	delayed int
}

func (c besideClient) Consumer(ctx context.Context, handlers int, handle func([]byte)) (load.Consumer, error) {
	consumer, err := c.Client.Consumer(ctx, handlers, handle)
	return besideConsumer{consumer, c.delayed}, err
}

type besideConsumer struct {
	load.Consumer
	delayed int
}

func (c besideConsumer) Outstanding(ctx context.Context) (int, error) {
	outstanding, err := c.Consumer.Outstanding(ctx)
	return outstanding - c.delayed, err
}
