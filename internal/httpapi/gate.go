package httpapi

import (
	"net/http"
	"sync/atomic"

	"example.com/strand/internal/message"
)

// Gate is the handler of a server that listens before it is ready. Shut or Open must be called before it serves.
type Gate struct {
	Access  Access // for while it is shut, when it needs no Guard
	handler atomic.Pointer[http.Handler]
}

// Shut has every request answered by NotReady.
func (g *Gate) Shut(reason string) { g.Open(NotReady(g.Access, reason)) }

// NotReady answers 503. There are no users yet, so only the same machine is told the reason.
func NotReady(access Access, reason string) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if err := access.screen(r); err != nil && r.URL.Path != pingPath {
			answer, _ := refusalOf(err, message.DefaultVhost)
			answer.write(w, r)
			return
		}
		detail := "this server is starting; its log says what it waits for"
		if o := originOf(r); o.Addr.Addr().IsLoopback() && !o.Proxied && access.checkHost(r) == nil && !crossSite(r) {
			detail = reason
		}
		refuseAll(http.StatusServiceUnavailable, "NOT_READY", detail)(w, r)
	})
}

// Open passes requests to h.
func (g *Gate) Open(h http.Handler) { g.handler.Store(&h) }

func (g *Gate) ServeHTTP(w http.ResponseWriter, r *http.Request) { (*g.handler.Load()).ServeHTTP(w, r) }
