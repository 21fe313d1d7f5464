package driver

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"

	"example.com/strand/bench/internal/launch"
	"example.com/strand/bench/internal/load"
	"example.com/strand/internal/loopback"
)

// nsqHTTP is the HTTP API that Strand and nsqd share.
type nsqHTTP struct{ broker *launch.Broker }

const (
	topicQuery   = "?topic=" + Queue
	channelQuery = topicQuery + "&channel=" + Queue
)

func (h nsqHTTP) post(ctx context.Context, path string) error {
	_, err := loopback.Call(ctx, http.MethodPost, h.broker.Lookups()[0], path)
	return err
}

// create makes the topic, with a copy on each node, and its channel.
func (h nsqHTTP) create(ctx context.Context, topicOptions string) error {
	if err := h.post(ctx, fmt.Sprintf("/topic/create%s&replicator=%d%s", topicQuery, len(h.broker.Nodes), topicOptions)); err != nil {
		return err
	}
	return h.post(ctx, "/channel/create"+channelQuery)
}

// Stats is the queue's counters, summed over the partitions that each node leads.
type Stats struct {
	Published                 int
	Depth, InFlight, Deferred int
	Indexed                   int // of Deferred, those that wait on disk
	// TraceWritten and TraceDropped count the events of the trace log.
	TraceWritten, TraceDropped int
}

// ReadStats asks every node of Strand or nsqd.
func ReadStats(ctx context.Context, b *launch.Broker) (Stats, error) {
	var sum Stats
	listed := false
	for _, node := range b.Nodes {
		body, err := loopback.Call(ctx, http.MethodGet, node.HTTP, "/stats"+channelQuery+"&format=json&leaderOnly=true&include_clients=false&include_mem=false")
		if err != nil {
			return Stats{}, err
		}
		var stats struct {
			Trace  struct{ Written, Dropped int } `json:"trace"`
			Topics []struct {
				Messages int `json:"message_count"`
				Channels []struct {
					Depth    int `json:"depth"`
					InFlight int `json:"in_flight_count"`
					Deferred int `json:"deferred_count"`
					Indexed  int `json:"delayed_queue_count"`
				} `json:"channels"`
			} `json:"topics"`
		}
		if err := json.Unmarshal(body, &stats); err != nil {
			return Stats{}, fmt.Errorf("/stats: %w", err)
		}
		sum.TraceWritten += stats.Trace.Written
		sum.TraceDropped += stats.Trace.Dropped
		for _, topic := range stats.Topics {
			sum.Published += topic.Messages
			for _, channel := range topic.Channels {
				sum.Depth += channel.Depth
				sum.InFlight += channel.InFlight
				sum.Deferred += channel.Deferred
				sum.Indexed += channel.Indexed
				listed = true
			}
		}
	}
	if !listed {
		return Stats{}, errors.New("no node's /stats lists the channel")
	}
	return sum, nil
}

func (h nsqHTTP) Outstanding(ctx context.Context) (int, error) {
	s, err := ReadStats(ctx, h.broker)
	return s.Depth + s.InFlight + s.Deferred, err
}

// nsqConsumer is a consumer of either NSQ client.
type nsqConsumer struct {
	nsqHTTP
	stop    func()
	stopped <-chan int
}

// connected takes the outcome of connecting, and stops the handlers if it failed.
func (c nsqConsumer) connected(err error) (load.Consumer, error) {
	if err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}

func (c nsqConsumer) Close() {
	c.stop()
	<-c.stopped
}
