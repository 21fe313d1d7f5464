package httpapi

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"example.com/strand/internal/auth"
)

// Access says who gets in.
type Access struct {
	Guard *auth.Guard
	// Hosts are the names, beside IP addresses and localhost, by which a caller
	// with no credentials may know the server. Its own names belong here too.
	Hosts       []string
	TLSRequired bool // plain HTTP gets only /ping, and is told HTTPSPort
	HTTPSPort   int
}

// screen turns away the requests that no credentials could make good.
func (a *Access) screen(r *http.Request) error {
	switch {
	case a.TLSRequired && r.TLS == nil:
		return tlsRequired(a.HTTPSPort)
	case crossSite(r):
		return &failure{http.StatusForbidden, "FORBIDDEN", "a web page from another origin may not call this server"}
	}
	return nil
}

// tlsRequired is NSQ's refusal of plain HTTP, and holds the HTTPS port.
type tlsRequired int

const codeTLSRequired = "TLS_REQUIRED"

func (port tlsRequired) Error() string {
	return fmt.Sprintf("this server runs with --tls-required, and serves HTTPS on port %d", int(port))
}

func (port tlsRequired) write(w http.ResponseWriter, r *http.Request) {
	data, _ := json.Marshal(struct { // these types always encode
		Message string `json:"message"`
		Detail  string `json:"detail"`
		Port    int    `json:"https_port"`
	}{codeTLSRequired, port.Error(), int(port)})
	object(data).send(w, r, http.StatusForbidden, codeTLSRequired, []byte("null"))
}

var sameOrigin http.CrossOriginProtection

// crossSite reports whether a browser says that another origin's page made the request.
func crossSite(r *http.Request) bool {
	// The library passes every GET, but here those cost work and go out with cached credentials.
	if sameOrigin.Check(&http.Request{Method: http.MethodPost, Host: r.Host, Header: r.Header}) != nil {
		return true
	}
	if r.Referer() == "" || r.Header.Get("Sec-Fetch-Site") != "" {
		return false
	}
	page, err := url.Parse(r.Referer())
	return err != nil || page.Host != r.Host
}

// maybeCrossSite reports whether a browser does not say whose request this is. It sends Sec-Fetch-Site
// only to HTTPS and loopback addresses, and Origin with no plain GET, and a page can withhold Referer.
func maybeCrossSite(r *http.Request) bool {
	_, hasLanguage := r.Header["Accept-Language"] // which tools that borrow a browser's name lack
	return hasLanguage && strings.HasPrefix(r.UserAgent(), "Mozilla/") &&
		r.Header.Get("Sec-Fetch-Site") == "" && r.Header.Get("Origin") == "" && r.Referer() == ""
}

// checkHost refuses a name that a stranger's DNS may have pointed here, to make this server the origin of their page.
func (a *Access) checkHost(r *http.Request) error {
	host := strings.TrimSuffix((&url.URL{Host: r.Host}).Hostname(), ".")
	named := func(name string) bool { return strings.EqualFold(host, strings.TrimSuffix(name, ".")) }
	if _, err := netip.ParseAddr(host); err == nil || r.Host == "" || named("localhost") || slices.ContainsFunc(a.Hosts, named) {
		return nil
	}
	return fmt.Errorf("%w: with no credentials, the server must be called by an IP address or a name that it knows, not %.80q; "+
		"log in with HTTP Basic or Bearer, or give the server that name with --http-host; see docs/security.md", auth.ErrNoCredentials, host)
}

func originOf(r *http.Request) auth.Origin {
	o := auth.Origin{HTTP: true, Proxied: proxied(r), TLS: r.TLS != nil}
	o.Addr, _ = netip.ParseAddrPort(r.RemoteAddr) // a bad one is in no range
	if o.TLS && len(r.TLS.VerifiedChains) > 0 {
		o.CommonName = r.TLS.VerifiedChains[0][0].Subject.CommonName
	}
	return o
}

// proxied reports whether the request bears any mark of a proxy.
func proxied(r *http.Request) bool {
	for name := range r.Header {
		mark := name == "Via" || strings.Contains(name, "Forwarded") || strings.HasSuffix(name, "-Ip") || strings.HasPrefix(name, "X-Envoy-")
		if mark && !strings.HasPrefix(name, "X-Nsqext-") {
			return true
		}
	}
	// A bare proxy_pass in nginx adds no header. A real HTTP/1.0 client has no need to ask for a close.
	return !r.ProtoAtLeast(1, 1) && strings.EqualFold(r.Header.Get("Connection"), "close")
}

// secretOf returns an empty secret only for a request with no Authorization.
func secretOf(r *http.Request) (auth.Secret, error) {
	values := r.Header["Authorization"]
	if len(values) == 0 {
		return "", nil
	}
	if user, password, ok := r.BasicAuth(); ok {
		return auth.Secret(user + ":" + password), nil
	}
	scheme, token, _ := strings.Cut(values[0], " ")
	if token = strings.TrimLeft(token, " "); strings.EqualFold(scheme, "Bearer") && token != "" {
		return auth.Secret(token), nil
	}
	return "", fmt.Errorf("%w: Authorization must be Basic, or Bearer and the secret [vhost/]user:password", auth.ErrBadLogin)
}
