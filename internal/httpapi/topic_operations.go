package httpapi

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"time"

	"example.com/strand/internal/catalog"
	"example.com/strand/internal/message"
	"example.com/strand/internal/placement"
)

// existingTopic reads the name of a topic that must exist.
func (a *lookupAPI) existingTopic(r *request, name string) (*catalog.Topic, error) {
	t := a.cluster.Catalog().Topic(name)
	if t == nil {
		r.fail(topicNotFound(name))
	}
	return t, r.err
}

// latest returns was as it is now, and not a later topic of its name.
func (a *lookupAPI) latest(was *catalog.Topic) (*catalog.Topic, error) {
	if t := a.cluster.Catalog().Topic(was.Name); t != nil && t.ID == was.ID {
		return t, nil
	}
	return nil, topicNotFound(was.Name)
}

// eachPartition is a gauge of what each of a topic's partitions awaits.
func (a *lookupAPI) eachPartition(was *catalog.Topic, awaits func(catalog.Roster, *catalog.Topic, *catalog.Placement) string) gauge {
	return func() (left progress, _ error) {
		t, err := a.latest(was)
		if err != nil {
			return left, err
		}
		nodes := a.cluster.Catalog().Nodes()
		for i := range t.Partitions {
			left.pending(t, i, awaits(nodes, t, &t.Partitions[i]))
		}
		return left, nil
	}
}

// topicSettings are what updateTopic can change.
var topicSettings = []string{"replicator", "min_in_sync", "retention", "retention_bytes", "extend", "upgradeext", "disable_channel_auto_create"}

func (a *lookupAPI) updateTopic(r *request, _ time.Time) (gauge, error) {
	// The partitioned dialect's tools send the settings that they leave alone as empty.
	maps.DeleteFunc(r.query, func(name string, values []string) bool {
		return values[0] == "" && slices.Contains(topicSettings, name)
	})
	name, replicas, minInSync := a.wholeTopic(r), r.count("replicator"), r.count("min_in_sync")
	if !slices.ContainsFunc(topicSettings, r.has) {
		r.needsOneOf(topicSettings...)
	}
	t, err := a.existingTopic(r, name)
	if err != nil {
		return nil, err
	}
	cmd, measure := r.topicUpdate(t), finished
	if err = r.err; err == nil && replicas+minInSync > 0 {
		measure, err = a.setReplicas(r, t, replicas, minInSync)
	}
	if err == nil && cmd != (catalog.UpdateTopic{Topic: t.Name, ID: t.ID}) {
		err = a.cluster.Change(r.Context(), t.Name, cmd)
	}
	return measure, err
}

func (r *request) topicUpdate(t *catalog.Topic) catalog.UpdateTopic {
	cmd := catalog.UpdateTopic{Topic: t.Name, ID: t.ID, Extend: r.boolean("extend", false)}
	if r.has("extend") && !cmd.Extend && t.Extended {
		r.refuse("extend", "true (a topic that may hold headers cannot go back)")
	}
	cmd.Extend = r.boolean("upgradeext", false) || cmd.Extend
	if r.has("retention") {
		cmd.Retention = new(r.retention())
	}
	if r.has("retention_bytes") {
		cmd.RetentionBytes = new(r.amount("retention_bytes"))
	}
	if r.has("disable_channel_auto_create") {
		cmd.NoAutoChannels = new(r.boolean("disable_channel_auto_create", false))
	}
	return cmd
}

func (a *lookupAPI) setReplicas(r *request, t *catalog.Topic, replicas, minInSync int) (gauge, error) {
	measure := a.eachPartition(t, placement.Awaits)
	return func() (progress, error) {
		if now, err := a.latest(t); err == nil && (cmp.Or(replicas, now.Replicas) != now.Replicas || cmp.Or(minInSync, now.MinInSync) != now.MinInSync) {
			return progress{}, &failure{http.StatusConflict, "CANCELLED", "another call has changed the topic since"}
		}
		return measure()
	}, a.propose(r, catalog.SetReplicas{Topic: t.Name, ID: t.ID, Replicas: replicas, MinInSync: minInSync})
}

func (a *lookupAPI) expand(r *request, _ time.Time) (gauge, error) {
	name := r.topic("topic")
	r.required("partition_num")
	count := r.integer("partition_num", 0, 1, message.MaxPartitions)
	t, err := a.existingTopic(r, name)
	if err != nil {
		return nil, err
	}
	opened := a.eachPartition(t, func(_ catalog.Roster, _ *catalog.Topic, p *catalog.Placement) string {
		if p.Unopened() {
			return fmt.Sprintf("the barrier in partition %d", p.Origin.Parent)
		}
		return ""
	})
	return func() (progress, error) {
		left, err := opened()
		if err == nil && left.Left == 0 {
			err = a.cluster.GrowTopic(r.Context(), name, count) // now only asks the leaders whether they are ready
		}
		return left, err
	}, a.propose(r, catalog.GrowTopic{Topic: name, Partitions: count})
}

// onePartition reads the topic and partition of a call that needs both.
func (a *lookupAPI) onePartition(r *request) (*catalog.Topic, message.Partition, error) {
	name := r.topic("topic")
	r.required("partition")
	t, err := a.existingTopic(r, name)
	if err != nil {
		return nil, 0, err
	}
	number := r.partition(len(t.Partitions))
	return t, number, r.err
}

// compareAndSet proposes a command for the partition's latest version. While
// something else is in the way, it tries again at each change until deadline.
func (a *lookupAPI) compareAndSet(r *request, was *catalog.Topic, number message.Partition, deadline time.Time, at func(version uint64) catalog.Command) error {
	for {
		seen := a.cluster.Catalog().Revision()
		t, err := a.latest(was)
		if err != nil {
			return err
		}
		err = a.propose(r, at(t.Partitions[number].Version))
		if !errors.Is(err, catalog.ErrStale) || !a.changes(r, seen, deadline) {
			return err
		}
	}
}

func (a *lookupAPI) move(r *request, deadline time.Time) (gauge, error) {
	was, number, err := a.onePartition(r)
	if err != nil {
		return nil, err
	}
	cmd := catalog.MovePartition{Ref: was.Ref(number), Lead: r.boolean("move_leader", false)}
	if r.has("move_from") || !cmd.Lead {
		cmd.From = a.presentNode(r, "move_from")
	}
	if cmd.To = a.presentNode(r, "move_to"); cmd.To == cmd.From {
		r.refuse("move_to", "another node than move_from")
	}
	err = a.compareAndSet(r, was, number, deadline, func(version uint64) catalog.Command {
		cmd.Version = version
		return cmd
	})
	return func() (left progress, _ error) {
		t, err := a.latest(was)
		if err != nil {
			return left, err
		}
		p := &t.Partitions[number]
		moving := slices.Contains(p.Moves, catalog.Move{From: cmd.From, To: cmd.To, Reason: catalog.ReasonOperator})
		switch {
		case !p.Holds(cmd.To), cmd.Lead && p.PinnedLeader != cmd.To:
			return left, cancelled("node %d went down or was drained, or the partition was moved again", cmd.To)
		case !moving && !cmd.Lead && p.Holds(cmd.From):
			return left, cancelled("the partition has too few other replicas to give up node %d's", cmd.From)
		case moving || !p.Synced(cmd.To) || cmd.Lead && !p.LedBy(cmd.To):
			left.pending(t, int(number), cmp.Or(placement.Awaits(a.cluster.Catalog().Nodes(), t, p), "its turn"))
		}
		return left, nil
	}, err
}

func (a *lookupAPI) unpin(r *request, deadline time.Time) (gauge, error) {
	t, number, err := a.onePartition(r)
	if err != nil {
		return nil, err
	}
	return finished, a.compareAndSet(r, t, number, deadline, func(version uint64) catalog.Command {
		return catalog.Unpin{Ref: t.Ref(number), Version: version}
	})
}
