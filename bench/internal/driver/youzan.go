package driver

import (
	"context"

	youzan "github.com/youzan/go-nsq"

	"example.com/strand/bench/internal/launch"
	"example.com/strand/bench/internal/load"
)

// Youzan is youzan/go-nsq on its defaults, publishing to a plain topic of one partition.
func Youzan(ctx context.Context, b *launch.Broker) (load.Client, error) {
	h := nsqHTTP{b}
	return youzanClient{strandClient{http: h}}, h.create(ctx, "&partition_num=1")
}

// youzanClient consumes with Strand's own client.
type youzanClient struct{ strandClient }

func (c youzanClient) Publisher() (load.Publisher, error) {
	producer, err := youzan.NewTopicProducerMgr([]string{Queue}, youzan.NewConfig())
	if err != nil {
		return nil, err
	}
	producer.SetLogger(nil, youzan.LogLevelError)
	producer.AddLookupdNodes(c.http.broker.Lookups())
	return youzanPublisher{producer}, nil
}

type youzanPublisher struct{ producer *youzan.TopicProducerMgr }

func (p youzanPublisher) Publish(_ context.Context, _ []byte, bodies [][]byte) error {
	if len(bodies) == 1 {
		return p.producer.Publish(Queue, bodies[0])
	}
	return p.producer.MultiPublish(Queue, bodies)
}

func (p youzanPublisher) Close() { p.producer.Stop() }
