// Package httpapi is the HTTP door. It speaks the nsqd and nsqlookupd APIs of
// both NSQ dialects, and holds no rule about queues.
package httpapi

import (
	"context"
	"log/slog"
	"net/http"
	"net/http/pprof"

	"github.com/julienschmidt/httprouter"

	"example.com/strand/internal/broker"
	"example.com/strand/internal/catalog"
)

// Cluster is all that the lookup API needs: the catalog, and ways to change it.
type Cluster interface {
	Catalog() *catalog.State
	Propose(ctx context.Context, cmd catalog.Command) error
	// Change is Propose, but also waits for the leaders of the topic's partitions.
	Change(ctx context.Context, topic string, cmd catalog.Command) error
	Operations

	CreateTopic(ctx context.Context, cmd catalog.CreateTopic) error
	DeleteTopic(ctx context.Context, topic string) error
	GrowTopic(ctx context.Context, topic string, partitions int) error
	EmptyTopic(ctx context.Context, topic string) error
	PauseTopic(ctx context.Context, topic string, paused bool) error

	OpenChannel(ctx context.Context, cmd catalog.CreateChannel) error
	DeleteChannel(ctx context.Context, topic, channel string) error
	EmptyChannel(ctx context.Context, topic, channel string) error
	PauseChannel(ctx context.Context, topic, channel string, paused bool) error
	SetOrder(ctx context.Context, topic, channel string, order catalog.Order) error
	SkipDamaged(ctx context.Context, topic, channel string) error
}

// Quorum reports whether the server hears from a leader of the controllers, and so has a current catalog.
// A Cluster that does not embed one is its own controller.
type Quorum interface{ HasQuorum() bool }

// lookupAPI serves what both handlers have. self is where clients reach it.
type lookupAPI struct {
	cluster Cluster
	self    catalog.Node
}

// nodeAPI serves what only a node has.
type nodeAPI struct {
	broker    *broker.Broker
	publisher *broker.Publisher
}

// NodeHandler serves nsqd's API for b, and the lookup API for cluster. Clients that ask
// where to send lookups are given self.
func NodeHandler(b *broker.Broker, cluster Cluster, self catalog.Node, access Access) http.Handler {
	lookup, node := &lookupAPI{cluster, self}, &nodeAPI{b, b.NewPublisher(nil)}
	r := newRouter(lookup, b.Config().Logger)
	r.get("/info", node.info)
	r.get("/stats", node.stats)
	r.post("/pub", node.pub)
	r.post("/mpub", node.mpub)
	r.post("/pubtrace", node.pubTrace)
	r.post("/pub_ext", node.pubExt)
	r.post("/channel/create", action(lookup.createChannel))
	return r.protected()
}

// LookupHandler serves nsqlookupd's API. Clients that ask where to send
// lookups are given self.
func LookupHandler(cluster Cluster, self catalog.Node, access Access, logger *slog.Logger) http.Handler {
	lookup := &lookupAPI{cluster, self}
	r := newRouter(lookup, logger)
	r.get("/info", lookup.info)
	r.post("/channel/create", action(lookup.createChannelAndTopic))
	return r.protected()
}

type router struct {
	mux    *httprouter.Router
	logger *slog.Logger
}

// newRouter returns the routes that are the same on both handlers.
func newRouter(a *lookupAPI, logger *slog.Logger) router {
	r := router{httprouter.New(), logger}
	r.mux.NotFound = refuseAll(http.StatusNotFound, "NOT_FOUND", "there is no such path")
	r.mux.MethodNotAllowed = refuseAll(http.StatusMethodNotAllowed, "METHOD_NOT_ALLOWED", "the Allow header lists this path's methods")

	r.get("/ping", func(*request) (reply, error) { return replyOK, nil })
	r.get("/lookup", a.lookup)
	a.routeMembers(r)
	r.get("/topics", a.topics)
	r.get("/channels", a.channels)
	r.get("/nodes", a.nodes)

	r.post("/topic/create", action(a.createTopic))
	r.mux.Handler(http.MethodPut, "/topic/create", r.serve(action(a.createTopic)))
	r.post("/topic/tombstone", a.operation(a.tombstone))
	r.post("/topic/delete", a.onTopic(a.cluster.DeleteTopic))
	r.post("/topic/empty", a.onTopic(a.cluster.EmptyTopic))
	r.post("/topic/pause", a.pauseTopic(true))
	r.post("/topic/unpause", a.pauseTopic(false))
	r.post("/channel/delete", a.onChannel(a.cluster.DeleteChannel))
	r.post("/channel/empty", a.onChannel(a.cluster.EmptyChannel))
	r.post("/channel/pause", a.pauseChannel(true))
	r.post("/channel/unpause", a.pauseChannel(false))
	r.post("/channel/setorder", a.setOrder)
	r.post("/channel/skipdamaged", a.onChannel(a.cluster.SkipDamaged))
	a.routeOperations(r)

	r.get("/cluster/stats", a.clusterStats)
	r.post("/cluster/node/drain", a.operation(a.drain))
	r.post("/cluster/node/undrain", a.operation(a.undrain))
	r.post("/cluster/node/remove", a.operation(a.remove))
	r.post("/topic/meta/update", a.operation(a.updateTopic))
	r.post("/topic/partition/expand", a.operation(a.expand))
	r.post("/topic/partition/move", a.operation(a.move))
	r.post("/topic/partition/unpin", a.operation(a.unpin))

	r.mux.GET("/debug/pprof/*name", profile)
	r.mux.HandlerFunc(http.MethodPost, "/debug/pprof/symbol", pprof.Symbol)
	return r
}

func (r router) get(path string, e endpoint) {
	r.mux.Handler(http.MethodGet, path, r.serve(e))
	r.mux.Handler(http.MethodHead, path, r.serve(e))
}

func (r router) post(path string, e endpoint) { r.mux.Handler(http.MethodPost, path, r.serve(e)) }

func (r router) serve(e endpoint) http.HandlerFunc {
	return func(w http.ResponseWriter, req *http.Request) {
		answer, err := e.call(req)
		if err != nil {
			f := failureOf(err)
			if f.status == http.StatusInternalServerError && req.Context().Err() == nil {
				r.logger.Error("an HTTP request failed", "path", req.URL.Path, "error", err)
			}
			answer = f
		}
		answer.write(w, req)
	}
}

// protected keeps a web page in the operator's browser from posting to the broker.
func (r router) protected() http.Handler {
	guard := http.NewCrossOriginProtection()
	guard.SetDenyHandler(refuseAll(http.StatusForbidden, "FORBIDDEN", "a web page from another origin may not post here"))
	return guard.Handler(r.mux)
}

func refuseAll(status int, code, detail string) http.HandlerFunc {
	return (&failure{status, code, detail}).write
}

func profile(w http.ResponseWriter, r *http.Request, params httprouter.Params) {
	switch params.ByName("name") {
	case "/cmdline":
		pprof.Cmdline(w, r)
	case "/profile":
		pprof.Profile(w, r)
	case "/symbol":
		pprof.Symbol(w, r)
	case "/trace":
		pprof.Trace(w, r)
	default:
		pprof.Index(w, r)
	}
}
