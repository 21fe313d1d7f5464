package nsq

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"
)

const (
	maxAnswerBytes = 64 << 20
	acceptV1       = "application/vnd.nsq; version=1.0"
)

// web calls the HTTP API. It keeps no connection, and so needs no closing. It
// follows no redirect, which could lead the secret elsewhere, or out of TLS.
type web struct {
	client  http.Client
	secret  func() string // as in dialer
	tlsOnly bool
}

func newWeb(cfg *Config, timeout time.Duration) *web {
	secret := cfg.secret()
	return &web{secret: func() string { return secret }, tlsOnly: cfg.TlsV1, client: http.Client{
		Timeout:       timeout,
		Transport:     &http.Transport{DisableKeepAlives: true, TLSClientConfig: cfg.TlsConfig.Clone()},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}
}

// root takes host:port or a URL, and returns the root of the API.
func (w *web) root(address string) (*url.URL, error) {
	text, bare := address, !strings.Contains(address, "://")
	if bare && w.tlsOnly {
		text = "https://" + address
	} else if bare {
		text = "http://" + address
	}
	u, err := url.Parse(text)
	if err != nil || u.Host == "" || bare && u.Port() == "" || u.Scheme != "http" && u.Scheme != "https" {
		return nil, fmt.Errorf("lookup address %q is neither host:port nor an HTTP URL", withoutLogin(address))
	}
	if w.tlsOnly && u.Scheme != "https" {
		return nil, fmt.Errorf("%w: TlsV1 is set, but %q is plain HTTP: give the server's --https-address", ErrTLS, withoutLogin(address))
	}
	if vhost := u.Query().Get("vhost"); vhost != "" && vhost != vhostOf(cmp.Or(w.secret(), u.User.Username()+":")) {
		return nil, fmt.Errorf("lookup address %q names a vhost that the login does not: set Vhost, or begin AuthSecret with it", withoutLogin(address))
	}
	u.Path, u.RawQuery = strings.TrimSuffix(u.Path, "/lookup"), ""
	return u, nil
}

// call returns the body of a good answer.
func (w *web) call(ctx context.Context, method string, root *url.URL, path string, q query, body string) ([]byte, error) {
	u := root.JoinPath(path)
	u.RawQuery = url.Values(q).Encode()
	req, err := http.NewRequestWithContext(ctx, method, u.String(), strings.NewReader(body))
	if err != nil {
		return nil, err
	}
	req.Header.Set("Accept", acceptV1)
	secret := w.secret()
	if user, password, ok := strings.Cut(secret, ":"); ok && secret != strings.TrimSpace(secret) {
		req.SetBasicAuth(user, password) // a header's value loses its outer spaces
	} else if secret != "" {
		req.Header.Set("Authorization", "Bearer "+secret)
	}
	resp, err := w.client.Do(req)
	if err != nil {
		return nil, nameTLSFailure(err)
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
	if json.Unmarshal(data, &failure) != nil { // a proxy, perhaps, which may quote the request
		if failure.Detail = string(data); secret != "" {
			failure.Detail = strings.ReplaceAll(failure.Detail, secret, hidden)
		}
		failure.Detail = fmt.Sprintf("%.200q", failure.Detail)
	}
	return nil, &AdminError{
		Path: path, Status: resp.StatusCode, Code: cmp.Or(failure.Message, resp.Status), Detail: failure.Detail,
		denial: denialOf(resp.StatusCode, failure.Message, secret != "" || u.User != nil),
	}
}

// AdminError is a server's refusal of an Admin call or a lookup. Find it with errors.As.
type AdminError struct {
	Path   string // such as /channel/policy
	Status int    // of HTTP; after 429 or 503, try again
	Code   string // such as TOPIC_NOT_FOUND
	Detail string

	denial error
}

func (e *AdminError) Error() string { return fmt.Sprintf("%s: %s: %s", e.Path, e.Code, e.Detail) }

// Is matches the reason for a denial, such as ErrBadLogin.
func (e *AdminError) Is(target error) bool { return errors.Is(e.denial, target) }

func denialOf(status int, code string, hasLogin bool) error {
	switch {
	case code == "TLS_REQUIRED":
		return ErrTLS
	case code == "TOO_MANY_CONNECTIONS":
		return ErrTooManyConnections
	case code == "AUTH_UNAVAILABLE" || status == http.StatusTooManyRequests:
		return ErrLoginUnavailable
	case status == http.StatusUnauthorized && hasLogin:
		return ErrBadLogin
	case status == http.StatusUnauthorized:
		return ErrNoCredentials
	case status == http.StatusForbidden:
		return ErrForbidden
	}
	return nil
}
