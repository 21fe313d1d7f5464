package nsqserver

import (
	"context"
	"encoding/json"
	"maps"
	"reflect"
	"slices"
	"sync"

	"example.com/strand/internal/broker"
	"example.com/strand/internal/catalog"
	"example.com/strand/internal/message"
	"example.com/strand/internal/wire"
)

func (c *conn) route(args [][]byte) error {
	ownHash := len(args) == 3 && string(args[2]) == wire.ArgOwnHash
	if ownHash {
		args = args[:2]
	}
	ordered, err := wantsOrder(wire.CmdRoute, args, 2)
	if err != nil {
		return err
	}
	name := string(args[0])
	t, err := c.broker.Topic(context.Background(), name, broker.OnDemand(message.AnyPartition, ordered))
	if err == nil && ownHash && !t.Spec().OwnHash {
		err = c.broker.Change(context.Background(), name, catalog.NoteOwnHash{Topic: name})
	}
	if err != nil {
		return c.refuse(wire.CreateTopicFailed, err)
	}
	c.routes.watch(t)
	route := c.routeOf(t)
	c.routes.note(t, route)
	return c.replyJSON(route)
}

func (s *Server) routeOf(t *broker.Topic) wire.Route {
	spec, revision := t.SpecAt()
	self := s.broker.Self().ID
	r := wire.Route{
		Topic: spec.Name, ID: wire.NewRouteID(uint64(spec.ID), len(spec.Partitions)), Revision: uint64(revision),
		Ordered: spec.Ordered, Extended: spec.Extended, Leaders: make([]string, len(spec.Partitions)),
	}
	addresses := map[catalog.NodeID]string{}
	for _, n := range s.broker.Catalog().Nodes() {
		if n.ID != self {
			addresses[n.ID] = n.TCPAddress()
		}
		if !n.Down {
			r.Nodes = append(r.Nodes, addresses[n.ID])
		}
	}
	for i := range spec.Partitions {
		p := &spec.Partitions[i]
		if r.Leaders[i] = addresses[p.Leader]; !p.Writable() {
			r.Closed = append(r.Closed, i)
		}
	}
	return r
}

// routes pushes to a native client the routes of the topics that it uses.
type routes struct {
	c       *conn
	pushers sync.WaitGroup

	mu      sync.Mutex
	told    map[*broker.Topic]wire.Route
	changed map[*broker.Topic]struct{}
	pushing bool
}

func (r *routes) watch(t *broker.Topic) {
	r.mu.Lock()
	if r.told == nil {
		r.told, r.changed = map[*broker.Topic]wire.Route{}, map[*broker.Topic]struct{}{}
	}
	r.told[t] = wire.Route{}
	r.mu.Unlock()
	t.Watch(r)
}

// note records that the client is being told route, and reports whether it is news.
func (r *routes) note(t *broker.Topic, route wire.Route) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	before := r.told[t]
	r.told[t], before.Revision = route, route.Revision
	return !reflect.DeepEqual(before, route)
}

// TopicChanged implements broker.Watcher.
func (r *routes) TopicChanged(t *broker.Topic) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.changed[t] = struct{}{}; !r.pushing {
		r.pushing = true
		r.pushers.Go(r.push)
	}
}

func (r *routes) push() {
	for {
		r.mu.Lock()
		changed := r.changed
		r.changed, r.pushing = map[*broker.Topic]struct{}{}, len(changed) > 0
		r.mu.Unlock()
		if len(changed) == 0 {
			return
		}
		for t := range changed {
			if route := r.c.routeOf(t); r.note(t, route) {
				data, _ := json.Marshal(route) // a Route always encodes
				r.c.write(wire.AppendFrame(nil, wire.FrameRoute, data))
			}
		}
	}
}

func (r *routes) close() {
	r.mu.Lock()
	topics := slices.Collect(maps.Keys(r.told))
	r.mu.Unlock()
	for _, t := range topics {
		t.Unwatch(r)
	}
	r.pushers.Wait()
}
