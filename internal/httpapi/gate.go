package httpapi

import (
	"net/http"
	"sync/atomic"
)

// Gate is the handler of a server that listens before it is ready. Shut or Open must be called before it serves.
type Gate struct{ handler atomic.Pointer[http.Handler] }

// Shut has every request answered with 503 and reason.
func (g *Gate) Shut(reason string) {
	g.Open(refuseAll(http.StatusServiceUnavailable, "NOT_READY", reason))
}

// Open passes requests to h.
func (g *Gate) Open(h http.Handler) { g.handler.Store(&h) }

func (g *Gate) ServeHTTP(w http.ResponseWriter, r *http.Request) { (*g.handler.Load()).ServeHTTP(w, r) }
