package driver

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"

	"example.com/strand/bench/internal/launch"
	"example.com/strand/bench/internal/load"
)

// nsqHTTP is the HTTP address of Strand or nsqd, which share this API.
type nsqHTTP string

const (
	topicQuery   = "?topic=" + queue
	channelQuery = topicQuery + "&channel=" + queue
)

func (h nsqHTTP) post(ctx context.Context, path string) error {
	_, err := launch.Call(ctx, http.MethodPost, string(h), path)
	return err
}

func (h nsqHTTP) create(ctx context.Context, topicOptions string) error {
	if err := h.post(ctx, "/topic/create"+topicQuery+topicOptions); err != nil {
		return err
	}
	return h.post(ctx, "/channel/create"+channelQuery)
}

func (h nsqHTTP) Outstanding(ctx context.Context) (int, error) {
	body, err := launch.Call(ctx, http.MethodGet, string(h), "/stats"+channelQuery+"&format=json&include_clients=false&include_mem=false")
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
	if len(stats.Topics) != 1 || len(stats.Topics[0].Channels) != 1 {
		return 0, fmt.Errorf("/stats does not list exactly one channel: %.200q", body)
	}
	channel := stats.Topics[0].Channels[0]
	return channel.Depth + channel.InFlight + channel.Deferred, nil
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
