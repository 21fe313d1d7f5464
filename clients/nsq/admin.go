package nsq

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
)

// Admin manages a whole cluster through the HTTP API of one of its servers. It is
// safe for concurrent use, and needs no closing. A call lasts as long as its
// context allows, and is not retried.
type Admin struct {
	root   *url.URL
	client http.Client
}

// NewAdmin takes the HTTP address of any nsqlookupd or nsqd: host:port, or a URL.
func NewAdmin(address string) (*Admin, error) {
	root, err := parseHTTPAddress(address)
	if err != nil {
		return nil, err
	}
	return &Admin{root, httpClient(0)}, nil
}

// AdminError is a server's refusal of an Admin call. Find it with errors.As.
type AdminError struct {
	Path   string // such as /channel/policy
	Status int    // of HTTP; after 503, try again
	Code   string // such as TOPIC_NOT_FOUND
	Detail string
}

func (e *AdminError) Error() string { return fmt.Sprintf("%s: %s: %s", e.Path, e.Code, e.Detail) }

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
	u := a.root.JoinPath(path)
	u.RawQuery = url.Values(q).Encode()
	req, err := http.NewRequestWithContext(ctx, method, u.String(), strings.NewReader(body))
	if err != nil {
		return nil, err
	}
	req.Header.Set("Accept", acceptV1)
	resp, err := a.client.Do(req)
	if err != nil {
		return nil, err
	}
	defer func() { _ = resp.Body.Close() }()
	data, err := io.ReadAll(io.LimitReader(resp.Body, maxAnswerBytes))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	if resp.StatusCode == http.StatusOK || resp.StatusCode == http.StatusAccepted {
		return data, nil
	}
	var failure struct{ Message, Detail string }
	if json.Unmarshal(data, &failure) != nil { // a proxy, perhaps
		failure.Detail = fmt.Sprintf("%.200q", data)
	}
	return nil, &AdminError{path, resp.StatusCode, cmp.Or(failure.Message, resp.Status), failure.Detail}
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
