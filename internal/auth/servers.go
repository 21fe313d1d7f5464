package auth

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"sync/atomic"
	"time"
)

const (
	serverTimeout  = 4 * time.Second // so that a third server is tried within LoginTimeout
	maxAnswerBytes = 256 << 10
	serverRequests = 32 // at once, to all servers
)

var (
	errNoServer = fmt.Errorf("%w: no --auth-http-address gave a usable answer; try again, and see the server's log", ErrUnavailable)
	errNoGrant  = fmt.Errorf("%w: the auth server grants this secret nothing; %s", ErrForbidden, seeDocs)
)

// outage is errNoServer, with a cause that is for the log and not for the client.
type outage struct{ cause error }

func (outage) Error() string { return errNoServer.Error() }
func (outage) Unwrap() error { return errNoServer }

// servers are NSQ's external auth servers.
type servers struct {
	addresses []string
	post      bool
	client    http.Client
	requests  slots
	first     atomic.Int64 // the one that last let a client in
}

func newServers(c Config) *servers {
	transport := &http.Transport{MaxIdleConnsPerHost: serverRequests, IdleConnTimeout: time.Minute, MaxResponseHeaderBytes: maxAnswerBytes}
	s := &servers{
		addresses: c.Servers,
		post:      strings.EqualFold(c.ServerMethod, http.MethodPost),
		client:    *cmp.Or(c.Client, &http.Client{Transport: transport}),
		requests:  make(slots, serverRequests),
	}
	// A redirect would take the secret to a place that the operator did not name.
	s.client.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	return s
}

// endpoint returns the URL of an address. Its error does not quote that, as it may hold a password.
func endpoint(address string) (*url.URL, error) {
	if !strings.Contains(address, "://") {
		address = "http://" + address + "/auth"
	}
	u, err := url.Parse(address)
	if err != nil || u.Hostname() == "" || u.Scheme != "http" && u.Scheme != "https" {
		return nil, errors.New("--auth-http-address must be host:port, or an http:// or https:// URL")
	}
	return u, nil
}

// ask tries each server until one lets the client in. If none does, a refusal outweighs an outage.
func (s *servers) ask(ctx context.Context, o Origin, secret Secret) (identity, error) {
	if err := s.requests.take(ctx); err != nil {
		return identity{}, err
	}
	defer s.requests.free()
	var refusal error
	var faults []error
	first := int(s.first.Load())
	for i := range s.addresses {
		n := (first + i) % len(s.addresses)
		u, err := endpoint(s.addresses[n])
		if err != nil {
			return identity{}, outage{err}
		}
		switch id, err := s.askOne(ctx, u, o, secret); {
		case err == nil:
			s.first.Store(int64(n))
			return id, nil
		case errors.Is(err, ErrBadLogin), errors.Is(err, ErrForbidden):
			refusal = err
		case errors.Is(ctx.Err(), context.Canceled):
			return identity{}, context.Cause(ctx)
		default:
			// Those that hang must not keep every login from reaching the one after them.
			s.first.CompareAndSwap(int64(n), int64((n+1)%len(s.addresses)))
			faults = append(faults, fmt.Errorf("auth server %s: %w", u.Host, err))
		}
		if ctx.Err() != nil {
			break
		}
	}
	return identity{}, cmp.Or[error](refusal, outage{errors.Join(faults...)})
}

func (s *servers) askOne(ctx context.Context, u *url.URL, o Origin, secret Secret) (identity, error) {
	ctx, cancel := context.WithTimeout(ctx, serverTimeout)
	defer cancel()
	req, err := s.request(ctx, *u, url.Values{
		"remote_ip": {o.ip().String()}, "tls": {strconv.FormatBool(o.TLS)}, "secret": {string(secret)}, "common_name": {o.CommonName},
	})
	if err != nil {
		return identity{}, withoutSecret(ctx, err)
	}
	resp, err := s.client.Do(req)
	if err != nil {
		return identity{}, withoutSecret(ctx, err)
	}
	defer resp.Body.Close()
	switch body, err := io.ReadAll(io.LimitReader(resp.Body, maxAnswerBytes+1)); {
	case resp.StatusCode == http.StatusUnauthorized, resp.StatusCode == http.StatusForbidden:
		return identity{}, errBadLogin
	case resp.StatusCode != http.StatusOK:
		return identity{}, fmt.Errorf("it answered with status %d", resp.StatusCode)
	case err != nil:
		return identity{}, withoutSecret(ctx, err)
	case len(body) > maxAnswerBytes:
		return identity{}, fmt.Errorf("its answer has over %d bytes", maxAnswerBytes)
	default:
		return readAnswer(body, secret, time.Now())
	}
}

func (s *servers) request(ctx context.Context, u url.URL, fields url.Values) (*http.Request, error) {
	if !s.post {
		query := u.Query()
		maps.Copy(query, fields)
		u.RawQuery = query.Encode()
		return http.NewRequestWithContext(ctx, http.MethodGet, u.String(), nil)
	}
	body, err := json.Marshal(fields)
	if err != nil {
		return nil, err
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, u.String(), bytes.NewReader(body))
	if err == nil {
		req.Header.Set("Content-Type", "application/json")
	}
	return req, err
}

// withoutSecret keeps only the causes that cannot hold the secret. Package http quotes
// the URL, and whatever it cannot parse of an answer.
func withoutSecret(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return errors.New("it did not answer in time")
	}
	if cause, ok := errors.AsType[*net.OpError](err); ok {
		return cause
	}
	if cause, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return cause
	}
	return errors.New("it hung up, or did not answer in HTTP")
}
