package nsqserver

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"reflect"
	"slices"
	"sync"

	"example.com/strand/internal/auth"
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
	c.name(args[0])
	t, err := c.routed(ordered, ownHash)
	if err != nil {
		return c.refuse(wire.CreateTopicFailed, err)
	}
	route := c.routeOf(t)
	c.routes.watch(t, route)
	// The reply waits its turn, so a push can overtake it.
	c.replies.add(reply{data: string(encodeRoute(route)), written: func() { c.routes.assume(t, route) }})
	return nil
}

// routed returns c.topic for ROUTE.
func (c *conn) routed(ordered, ownHash bool) (t *broker.Topic, err error) {
	if err = c.may(auth.Publish); errors.Is(err, auth.ErrForbidden) && !ownHash {
		err = c.mayRoute(c.topic.local)
	}
	if err != nil {
		return nil, err
	}
	ctx, name := context.Background(), c.topic.full
	err = c.onDemand(message.AnyPartition, func(create bool) (err error) {
		ifMissing := broker.Refuse
		if create {
			ifMissing = broker.OnDemand(message.AnyPartition, ordered)
		}
		t, err = c.broker.Topic(ctx, name, ifMissing)
		return err
	})
	if err == nil && ownHash && !t.Spec().OwnHash {
		if err = c.broker.Change(ctx, name, catalog.NoteOwnHash{Topic: name}); err == nil {
			c.audit("topic/own_hash")
		}
	}
	return t, err
}

func encodeRoute(route wire.Route) []byte {
	data, _ := json.Marshal(route) // a Route always encodes
	return data
}

// alike reports whether two routes differ in no more than their revision.
func alike(a, b wire.Route) bool {
	a.Revision = b.Revision
	return reflect.DeepEqual(a, b)
}

func (s *Server) routeOf(t *broker.Topic) wire.Route {
	spec, revision := t.SpecAt()
	self := s.broker.Self().ID
	r := wire.Route{
		Topic: message.LocalName(spec.Name), ID: wire.NewRouteID(uint64(spec.ID), len(spec.Partitions)), Revision: uint64(revision),
		Ordered: spec.Ordered, Extended: spec.Extended, Leaders: make([]string, len(spec.Partitions)),
	}
	r.Unshared = slices.ContainsFunc(spec.Channels, func(ch catalog.Channel) bool {
		return ch.Policy.Limited() && ch.Policy.Overflow == catalog.RefuseAndDeadLetter
	})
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

	// telling is held from reading a route to writing it, and while runs are written.
	telling sync.Mutex

	mu      sync.Mutex
	told    map[*broker.Topic]wire.Route // of the topics watched
	pruneAt int                          // the size of told at which deleted topics are forgotten
	changed map[*broker.Topic]struct{}
	pushing bool
}

// watch has t's route pushed when it differs from first, unless t is watched already.
func (r *routes) watch(t *broker.Topic, first wire.Route) {
	r.mu.Lock()
	if r.told == nil {
		r.told, r.changed = map[*broker.Topic]wire.Route{}, map[*broker.Topic]struct{}{}
	}
	if len(r.told) >= r.pruneAt {
		maps.DeleteFunc(r.told, func(t *broker.Topic, _ wire.Route) bool {
			now := r.c.broker.Catalog().Topic(t.Spec().Name)
			return now == nil || now.ID != t.Spec().ID
		})
		r.pruneAt = 2 * len(r.told)
	}
	if _, watched := r.told[t]; !watched {
		r.told[t] = first
	}
	r.mu.Unlock()
	t.Watch(r)
}

// assume notes that the client may now hold route, and has it put right if need
// be. A reply never stands in for a push, as consumers ignore what it says.
func (r *routes) assume(t *broker.Topic, route wire.Route) {
	r.mu.Lock()
	if told, watched := r.told[t]; watched && !alike(told, route) {
		r.told[t] = wire.Route{}
	}
	r.mu.Unlock()
	r.TopicChanged(t)
}

// tell pushes t's route if it has changed, or if the client's is older than
// least. telling is held.
func (r *routes) tell(t *broker.Topic, least catalog.Revision) {
	route := r.c.routeOf(t)
	if r.c.mayRoute(route.Topic) != nil {
		return
	}
	r.mu.Lock()
	told, watched := r.told[t]
	news := watched && (told.Revision < uint64(least) || !alike(told, route))
	if news {
		r.told[t] = route
	}
	r.mu.Unlock()
	if news {
		r.c.write(wire.AppendFrame(nil, wire.FrameRoute, encodeRoute(route)))
	}
}

// TopicChanged implements broker.Watcher.
func (r *routes) TopicChanged(t *broker.Topic) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if _, watched := r.told[t]; !watched {
		return
	}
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
			r.telling.Lock()
			r.tell(t, 0)
			r.telling.Unlock()
		}
	}
}

func (r *routes) close() {
	r.mu.Lock()
	topics := slices.Collect(maps.Keys(r.told))
	clear(r.told)
	r.mu.Unlock()
	for _, t := range topics {
		t.Unwatch(r)
	}
	r.pushers.Wait()
}
