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

// Outstanding sums over the partitions that each node leads.
func (h nsqHTTP) Outstanding(ctx context.Context) (int, error) {
	outstanding, listed := 0, false
	for _, node := range h.broker.Nodes {
		body, err := loopback.Call(ctx, http.MethodGet, node.HTTP, "/stats"+channelQuery+"&format=json&leaderOnly=true&include_clients=false&include_mem=false")
		if err != nil {
			return 0, err
		}
		var stats struct {
			Topics []struct {
				Channels []struct {
					Depth    int `json:"depth"`
					InFlight int `json:"in_flight_count"`
					Deferred int `json:"deferred_count"`
				} `json:"channels"`
			} `json:"topics"`
		}
		if err := json.Unmarshal(body, &stats); err != nil {
			return 0, fmt.Errorf("/stats: %w", err)
		}
		for _, topic := range stats.Topics {
			for _, channel := range topic.Channels {
				outstanding += channel.Depth + channel.InFlight + channel.Deferred
				listed = true
			}
		}
	}
	if !listed {
		return 0, errors.New("no node's /stats lists the channel")
	}
	return outstanding, nil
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
