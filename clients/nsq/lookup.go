package nsq

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
)

const (
	maxAnswerBytes = 64 << 20
	acceptV1       = "application/vnd.nsq; version=1.0"
)

// directory finds the nodes through any of several lookup addresses.
type directory struct {
	client http.Client

	mu    sync.Mutex
	urls  []string // only ever appended to
	added change
}

func newDirectory(timeout time.Duration) *directory { return &directory{client: httpClient(timeout)} }

// httpClient keeps no connection, and so needs no closing.
func httpClient(timeout time.Duration) http.Client {
	return http.Client{
		Timeout:       timeout,
		Transport:     &http.Transport{DisableKeepAlives: true},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
}

// parseHTTPAddress takes host:port or a URL, and returns the root of the API.
func parseHTTPAddress(address string) (*url.URL, error) {
	text, bare := address, !strings.Contains(address, "://")
	if bare {
		text = "http://" + address
	}
	u, err := url.Parse(text)
	if err != nil || u.Host == "" || bare && u.Port() == "" || u.Scheme != "http" && u.Scheme != "https" {
		return nil, fmt.Errorf("lookup address %q is neither host:port nor an HTTP URL", address)
	}
	u.Path, u.RawQuery = strings.TrimSuffix(u.Path, "/lookup"), ""
	return u, nil
}

// add takes host:port or a URL for each address, or none if one is bad.
func (d *directory) add(addresses ...string) error {
	urls := make([]string, len(addresses))
	for i, address := range addresses {
		u, err := parseHTTPAddress(address)
		if err != nil {
			return err
		}
		urls[i] = u.JoinPath("nodes").String()
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, u := range urls {
		if !slices.Contains(d.urls, u) {
			d.urls = append(d.urls, u)
		}
	}
	d.added.announce()
	return nil
}

// nodes asks every address at once, those added meanwhile too, and returns the
// TCP addresses in the first good answer. An address that fails is asked again,
// on its own back-off, until every other has failed too.
func (d *directory) nodes(ctx context.Context) ([]string, error) {
	var wg sync.WaitGroup
	defer wg.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()

	answers := make(chan lookupAnswer)
	var errs []error // the latest, by address
	for {
		d.mu.Lock()
		urls, added := d.urls, d.added.next()
		d.mu.Unlock()
		if len(urls) == 0 {
			return nil, ErrNotConnected
		}
		for i := len(errs); i < len(urls); i++ {
			errs = append(errs, nil)
			wg.Go(func() { d.keepAsking(ctx, i, urls[i], answers) })
		}
		if !slices.Contains(errs, nil) {
			return nil, errors.Join(errs...)
		}
		select {
		case a := <-answers:
			if a.err == nil {
				return a.nodes, nil
			}
			errs[a.index] = a.err
		case <-added:
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
}

type lookupAnswer struct {
	index int // in directory.urls
	nodes []string
	err   error
}

func (d *directory) keepAsking(ctx context.Context, index int, address string, answers chan<- lookupAnswer) {
	for failures := 0; pause(ctx, failures); failures++ {
		nodes, err := d.ask(ctx, address)
		select {
		case answers <- lookupAnswer{index, nodes, err}:
		case <-ctx.Done():
		}
		if err == nil {
			return
		}
	}
}

func (d *directory) ask(ctx context.Context, address string) ([]string, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return nil, err
	}
	req.Header.Set("Accept", acceptV1)
	resp, err := d.client.Do(req)
	if err != nil {
		return nil, err
	}
	defer func() { _ = resp.Body.Close() }()
	if resp.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("%s answered with status %d", req.URL.Redacted(), resp.StatusCode)
	}
	var list struct {
		Producers []struct {
			Host string `json:"broadcast_address"`
			Port uint16 `json:"tcp_port"`
		} `json:"producers"`
	}
	if err := json.NewDecoder(io.LimitReader(resp.Body, maxAnswerBytes)).Decode(&list); err != nil {
		return nil, fmt.Errorf("%s: %w", req.URL.Redacted(), err)
	}
	var nodes []string
	for _, p := range list.Producers {
		if p.Host != "" && p.Port != 0 {
			nodes = append(nodes, net.JoinHostPort(p.Host, strconv.Itoa(int(p.Port))))
		}
	}
	if len(nodes) == 0 {
		return nil, fmt.Errorf("%s lists no node", req.URL.Redacted())
	}
	return nodes, nil
}

func checkNodeAddress(address string) error {
	if _, _, err := net.SplitHostPort(address); err != nil {
		return fmt.Errorf("node address %q is not host:port", address)
	}
	return nil
}
