package httpapi

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"example.com/strand/internal/auth"
	"example.com/strand/internal/broker"
	"example.com/strand/internal/catalog"
	"example.com/strand/internal/message"
)

const allPartitions = "**"

func (r *request) namesPartition() bool {
	return r.has("partition") && r.query.Get("partition") != allPartitions
}

// wholeTopic reads the topic of a call that acts on every partition, which a
// caller who names one of several does not expect.
func (a *lookupAPI) wholeTopic(r *request) string {
	name := r.topic("topic")
	if t := a.cluster.Catalog().Topic(name); t != nil && r.namesPartition() {
		if count := len(t.Partitions); count > 1 {
			r.refuse("partition", fmt.Sprintf("%s or left out (this call acts on all %d partitions)", allPartitions, count))
		}
		r.partition(1)
	}
	return name
}

func (a *lookupAPI) onTopic(do func(ctx context.Context, topic string) error) endpoint {
	return action(func(r *request) error {
		topic := a.wholeTopic(r)
		if r.err != nil {
			return r.err
		}
		return do(r.Context(), topic)
	})
}

func (a *lookupAPI) onChannel(do func(ctx context.Context, topic, channel string) error) endpoint {
	return action(func(r *request) error {
		topic, channel := a.wholeTopic(r), r.name("channel")
		if r.err != nil {
			return r.err
		}
		return do(r.Context(), topic, channel)
	})
}

func (a *lookupAPI) pauseTopic(paused bool) endpoint {
	return a.onTopic(func(ctx context.Context, topic string) error { return a.cluster.PauseTopic(ctx, topic, paused) })
}

func (a *lookupAPI) pauseChannel(paused bool) endpoint {
	return a.onChannel(func(ctx context.Context, topic, channel string) error {
		return a.cluster.PauseChannel(ctx, topic, channel, paused)
	})
}

func (a *lookupAPI) setOrder(r *request) (reply, error) {
	order, err := catalog.ParseOrder(r.required("order"))
	if err != nil {
		r.refuse("order", "false, none, true, key or partition")
	}
	return a.onChannel(func(ctx context.Context, topic, channel string) error {
		return a.cluster.SetOrder(ctx, topic, channel, order)
	})(r)
}

// createChannel takes any partition that exists: the partitioned dialect's
// tools make a channel one partition at a time, and lose nothing by getting all.
func (a *lookupAPI) createChannel(r *request) error {
	topic, _ := a.somePartitions(r)
	cmd := catalog.CreateChannel{Topic: topic, Channel: r.name("channel")}
	if ch, err := a.cluster.Channel(topic, cmd.Channel); err == nil {
		cmd.Policy = ch.Policy
	}
	r.onlyPolicy()
	r.editPolicy(&cmd.Policy)
	if r.fail(cmd.Policy.Check()); r.err != nil {
		return r.err
	}
	if err := a.cluster.OpenChannel(r.Context(), cmd); err != nil || len(r.policyNames()) == 0 {
		return err
	}
	return a.cluster.EditPolicy(r.Context(), topic, cmd.Channel, r.editPolicy) // as it may not be new
}

func (a *lookupAPI) createChannelAndTopic(r *request) error {
	err := a.createChannel(r)
	if !errors.Is(err, catalog.ErrTopicNotFound) || r.namesPartition() {
		return err
	}
	if err = r.may(auth.Create, r.name("topic")); err == nil {
		err = a.cluster.CreateTopic(r.Context(), broker.NewTopic(r.topic("topic")))
	}
	if err != nil && !errors.Is(err, catalog.ErrTopicExists) {
		return err
	}
	return a.createChannel(r)
}

func (a *lookupAPI) createTopic(r *request) error {
	cmd := broker.NewTopic(r.topic("topic"))
	cmd.Partitions = r.integer("partition_num", cmd.Partitions, 1, message.MaxPartitions)
	cmd.Replicas = r.replicas(len(a.cluster.Catalog().Nodes()))
	cmd.MinInSync = r.count("min_in_sync")
	cmd.Ordered = r.boolean("orderedmulti", cmd.Ordered)
	cmd.Extended = r.boolean("extend", cmd.Extended)
	cmd.Fsync = r.boolean("fsync", cmd.Fsync)
	cmd.NoAutoChannels = r.boolean("disable_channel_auto_create", cmd.NoAutoChannels)
	cmd.Retention, cmd.RetentionBytes = r.retention(), r.amount("retention_bytes")
	r.boolean("multipart", true) // a node can always hold several of a topic's partitions
	if r.namesPartition() {
		r.partition(cmd.Partitions)
	}
	if r.err != nil {
		return r.err
	}
	err := a.cluster.CreateTopic(r.Context(), cmd)
	if t := a.cluster.Catalog().Topic(cmd.Name); t != nil && errors.Is(err, catalog.ErrTopicExists) {
		return contradictions(r, cmd, t)
	}
	return err
}

// replicas returns zero if the choice is left to the cluster.
func (r *request) replicas(nodes int) int {
	if !r.has("replicator") {
		return 0
	}
	n, err := strconv.Atoi(r.query.Get("replicator"))
	if err != nil || n < 1 || n > nodes {
		r.refuse("replicator", fmt.Sprintf("a whole number from 1 to the number of nodes (%d)", nodes))
	}
	return n
}

// retention returns zero for the node's default.
func (r *request) retention() time.Duration {
	if !r.has("retention") {
		return 0
	}
	value := r.query.Get("retention")
	if days, err := strconv.ParseUint(value, 10, 16); err == nil {
		return time.Duration(days) * 24 * time.Hour
	}
	d, err := time.ParseDuration(value)
	if err != nil || d <= 0 {
		r.refuse("retention", "a number of days up to 65535, or a positive duration such as 36h")
	}
	return d
}

// contradictions returns an error that names each parameter given that t does not match.
func contradictions(r *request, cmd catalog.CreateTopic, t *catalog.Topic) error {
	replicas := t.Replicas
	if cmd.Replicas == len(t.Partitions[0].Replicas) {
		replicas = cmd.Replicas // it wants more, but has what was asked for
	}
	minInSync := t.WantedInSync()
	if t.MinInSync == 0 && cmd.MinInSync == t.Partitions[0].MinInSync {
		minInSync = cmd.MinInSync
	}
	differences := difference(r, "partition_num", len(t.Partitions), cmd.Partitions) +
		difference(r, "replicator", replicas, cmd.Replicas) +
		difference(r, "min_in_sync", minInSync, cmd.MinInSync) +
		difference(r, "orderedmulti", t.Ordered, cmd.Ordered) +
		difference(r, "extend", t.Extended, cmd.Extended) +
		difference(r, "fsync", t.Fsync, cmd.Fsync) +
		difference(r, "disable_channel_auto_create", t.NoAutoChannels, cmd.NoAutoChannels) +
		difference(r, "retention", retentionText(t.Retention), retentionText(cmd.Retention)) +
		difference(r, "retention_bytes", t.RetentionBytes, cmd.RetentionBytes)
	if differences == "" {
		return nil
	}
	return fmt.Errorf("%w: in %q, %s", catalog.ErrTopicExists, t.Name, strings.TrimSuffix(differences, "; "))
}

func difference[T comparable](r *request, name string, has, asked T) string {
	if !r.has(name) || has == asked {
		return ""
	}
	return fmt.Sprintf("%s is %v, not %v; ", name, has, asked)
}

func retentionText(d time.Duration) string {
	if d == 0 {
		return "the node's default"
	}
	return d.String()
}
