// Package httpapi is the HTTP door. It speaks the nsqd and nsqlookupd APIs of
// both NSQ dialects, and holds no rule about queues.
package httpapi

import (
	"context"
	"log/slog"
	"net/http"
	"net/http/pprof"
	"strings"

	"example.com/strand/internal/broker"
	"example.com/strand/internal/catalog"
)

// Cluster is all that the lookup API needs: the catalog, and ways to change it.
type Cluster interface {
	Catalog() *catalog.State
	Propose(ctx context.Context, cmd catalog.Command) error
	// Change is Propose, but also waits for the leaders of the topic's partitions.
	Change(ctx context.Context, topic string, cmd catalog.Command) error
	// Announce is Propose, but also waits for every live node.
	Announce(ctx context.Context, cmd catalog.Command) error
	Operations

	CreateTopic(ctx context.Context, cmd catalog.CreateTopic) error
	DeleteTopic(ctx context.Context, topic string) error
	DeleteTopicVia(ctx context.Context, topic string, node catalog.NodeID) error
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
	m := lookup.router(access, b.Config().Logger)
	m.get("/info", toAnyLogin, node.info)
	m.get("/stats", toList, node.stats)
	m.post("/pub", toPublish, node.pub)
	m.post("/mpub", toPublish, node.mpub)
	m.post("/pubtrace", toPublish, node.pubTrace)
	m.post("/pub_ext", toPublish, node.pubExt)
	m.post("/topic/delete", toConfigure, lookup.onTopic(func(ctx context.Context, topic string) error {
		return cluster.DeleteTopicVia(ctx, topic, self.ID)
	}))
	m.post("/channel/create", rule{check: lookup.mayCreateChannel}, action(lookup.createChannel))
	return m
}

// LookupHandler serves nsqlookupd's API. Clients that ask where to send
// lookups are given self.
func LookupHandler(cluster Cluster, self catalog.Node, access Access, logger *slog.Logger) http.Handler {
	lookup := &lookupAPI{cluster, self}
	m := lookup.router(access, logger)
	m.get("/info", toAnyLogin, lookup.info)
	m.post("/topic/delete", toConfigure, lookup.onTopic(cluster.DeleteTopic))
	m.post("/channel/create", rule{check: lookup.mayCreateChannel}, action(lookup.createChannelAndTopic))
	return m
}

const pingPath = "/ping"

// router returns the routes that are the same on both handlers.
func (a *lookupAPI) router(access Access, logger *slog.Logger) *router {
	m := newRouter(access, logger, refuseAll(http.StatusNotFound, "NOT_FOUND", "there is no such path"))
	m.get(pingPath, toAnyone, func(*request) (reply, error) { return replyOK, nil })
	m.get("/lookup", toDiscovery, a.lookup)
	a.routeMembers(m)
	m.get("/topics", toList, a.topics)
	m.get("/channels", toInspect, a.channels)
	m.get("/nodes", toUseVhost, a.nodes)

	m.post("/topic/create", toConfigure, action(a.createTopic))
	m.put("/topic/create", toConfigure, action(a.createTopic))
	m.post("/topic/empty", toHandle, a.onTopic(a.cluster.EmptyTopic))
	m.post("/topic/pause", toConfigure, a.pauseTopic(true))
	m.post("/topic/unpause", toConfigure, a.pauseTopic(false))
	m.post("/topic/meta/update", toConfigure, a.operation(a.updateTopic))
	m.post("/topic/partition/expand", toConfigure, a.operation(a.expand))
	m.post("/channel/delete", toConfigure, a.onChannel(a.cluster.DeleteChannel))
	m.post("/channel/empty", toHandle, a.onChannel(a.cluster.EmptyChannel))
	m.post("/channel/pause", toConfigure, a.pauseChannel(true))
	m.post("/channel/unpause", toConfigure, a.pauseChannel(false))
	m.post("/channel/setorder", toConfigure, a.setOrder)
	m.post("/channel/skipdamaged", toHandle, a.onChannel(a.cluster.SkipDamaged))
	a.routeOperations(m)
	a.routeUsers(m)

	m.get("/cluster/stats", toList, a.clusterStats)
	m.post("/cluster/node/drain", toAdminister, a.operation(a.drain))
	m.post("/cluster/node/undrain", toAdminister, a.operation(a.undrain))
	m.post("/cluster/node/remove", toAdminister, a.operation(a.remove))
	m.post("/topic/tombstone", toAdminister, a.operation(a.tombstone))
	m.post("/topic/partition/move", toAdminister, a.operation(a.move))
	m.post("/topic/partition/unpin", toAdminister, a.operation(a.unpin))

	m.get("/debug/pprof/*name", toAdminister, profile)
	m.post("/debug/pprof/symbol", toAdminister, profile)
	return m
}

func profile(r *request) (reply, error) {
	switch strings.TrimPrefix(r.URL.Path, "/debug/pprof/") {
	case "cmdline":
		return delegate(pprof.Cmdline), nil
	case "profile":
		return delegate(pprof.Profile), nil
	case "symbol":
		return delegate(pprof.Symbol), nil
	case "trace":
		return delegate(pprof.Trace), nil
	}
	return delegate(pprof.Index), nil
}
