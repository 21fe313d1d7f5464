package httpapi

import (
	"net/http"
	"sync/atomic"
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
	return refuseAll(http.StatusServiceUnavailable, "NOT_READY", reason)
}

// Open passes requests to h.
func (g *Gate) Open(h http.Handler) { g.handler.Store(&h) }

func (g *Gate) ServeHTTP(w http.ResponseWriter, r *http.Request) { (*g.handler.Load()).ServeHTTP(w, r) }
