package nsq

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
)

// Admin manages a whole cluster through the HTTP API of one of its servers. It is
// safe for concurrent use, and needs no closing. A call lasts as long as its
// context allows, and is not retried.
type Admin struct {
	root *url.URL
	web  *web
}

// NewAdmin takes the HTTP address of any nsqlookupd or nsqd: host:port, or a URL.
// It gives no credentials, and so is guest to a server on the same machine.
func NewAdmin(address string) (*Admin, error) { return NewAdminWithConfig(address, NewConfig()) }

// NewAdminWithConfig is NewAdmin with the login, the vhost and the TLS settings
// of cfg. With TlsV1, the address is that of HTTPS.
func NewAdminWithConfig(address string, cfg *Config) (*Admin, error) {
	if err := cfg.Validate(); err != nil {
		return nil, err
	}
	w := newWeb(cfg, 0)
	root, err := w.root(address)
	if err != nil {
		return nil, err
	}
	return &Admin{root, w}, nil
}

// query is the parameters of a call.
type query url.Values

func ofTopic(topic string) query { return query{"topic": {topic}} }

func ofChannel(topic, channel string) query { return query{"topic": {topic}, "channel": {channel}} }

func (q query) with(name, value string) query {
	q[name] = []string{value}
	return q
}

func (q query) in(partition int) query {
	if partition == AllPartitions {
		return q
	}
	return q.with("partition", strconv.Itoa(partition))
}

// setUnlessZero leaves a zero to the server's default.
func setUnlessZero[T comparable](q query, name string, value T) {
	if value != *new(T) {
		q.with(name, fmt.Sprint(value))
	}
}

// send returns the body of a good answer.
func (a *Admin) send(ctx context.Context, method, path string, q query, body string) ([]byte, error) {
	return a.web.call(ctx, method, a.root, path, q, body)
}

func (a *Admin) post(ctx context.Context, path string, q query) error {
	_, err := a.send(ctx, http.MethodPost, path, q, "")
	return err
}

// fetch decodes the answer to a call with no body.
func fetch[T any](ctx context.Context, a *Admin, method, path string, q query) (answer T, _ error) {
	data, err := a.send(ctx, method, path, q, "")
	if err != nil {
		return answer, err
	}
	if err := json.Unmarshal(data, &answer); err != nil {
		return answer, fmt.Errorf("%s: cannot read the answer: %w", path, err)
	}
	return answer, nil
}
