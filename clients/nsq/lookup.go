package nsq

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"sync"
)

// directory finds the nodes through any of several lookup addresses. It learns
// of no others, so it cannot be led out of TLS.
type directory struct {
	web      *web
	refusals refusals

	mu    sync.Mutex
	urls  []*url.URL // only ever appended to
	added change
}

func newDirectory(cfg *Config) *directory { return &directory{web: newWeb(cfg, cfg.DialTimeout)} }

// add takes host:port or a URL for each address, or none if one is bad.
func (d *directory) add(addresses ...string) error {
	urls := make([]*url.URL, len(addresses))
	for i, address := range addresses {
		u, err := d.web.root(address)
		if err != nil {
			return err
		}
		urls[i] = u
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, u := range urls {
		if !slices.ContainsFunc(d.urls, func(known *url.URL) bool { return known.String() == u.String() }) {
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

func (d *directory) keepAsking(ctx context.Context, index int, root *url.URL, answers chan<- lookupAnswer) {
	for failures := 0; pause(ctx, failures); failures++ {
		nodes, err := d.ask(ctx, root)
		select {
		case answers <- lookupAnswer{index, nodes, err}:
		case <-ctx.Done():
		}
		if err == nil {
			return
		}
	}
}

func (d *directory) ask(ctx context.Context, root *url.URL) ([]string, error) {
	var data []byte
	err := d.refusals.try(root.Redacted(), func() (err error) {
		data, err = d.web.call(ctx, http.MethodGet, root, "/nodes", nil, "")
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("lookup at %s: %w", root.Redacted(), err)
	}
	var list struct {
		Producers []struct {
			Host string `json:"broadcast_address"`
			Port uint16 `json:"tcp_port"`
		} `json:"producers"`
	}
	if err := json.Unmarshal(data, &list); err != nil {
		return nil, fmt.Errorf("%s: %w", root.Redacted(), err)
	}
	var nodes []string
	for _, p := range list.Producers {
		if p.Host != "" && p.Port != 0 {
			nodes = append(nodes, net.JoinHostPort(p.Host, strconv.Itoa(int(p.Port))))
		}
	}
	if len(nodes) == 0 {
		return nil, fmt.Errorf("%s lists no node", root.Redacted())
	}
	return nodes, nil
}

func checkNodeAddress(address string) error {
	if _, _, err := net.SplitHostPort(address); err != nil {
		return fmt.Errorf("node address %q is not host:port", withoutLogin(address))
	}
	return nil
}
