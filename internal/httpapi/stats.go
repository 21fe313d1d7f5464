package httpapi

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"example.com/strand/internal/auth"
	"example.com/strand/internal/broker"
	"example.com/strand/internal/catalog"
	"example.com/strand/internal/daemon"
	"example.com/strand/internal/message"
)

// statsFilter is what /stats was asked for. An empty name matches all.
type statsFilter struct {
	topic, channel string // the topic's name is full
	partition      message.Partition
	perPartition   bool
	leaderOnly     bool
	clients        bool
	config         *broker.Config
	sees           func(act auth.Act, topic string) bool
}

func (a *nodeAPI) stats(r *request) (reply, error) {
	f := statsFilter{
		sees: r.sees, channel: r.query.Get("channel"), partition: r.partition(message.MaxPartitions),
		perPartition: r.has("partition") || r.has("leaderOnly") || r.has("needClients"), config: a.broker.Config(),
	}
	if r.query.Get("topic") != "" {
		f.topic = r.topic("topic")
	} else {
		r.widen()
	}
	f.clients = r.boolean("include_clients", r.boolean("needClients", !f.perPartition))
	f.leaderOnly = r.boolean("leaderOnly", false)
	withMemory, format := r.boolean("include_mem", true), cmp.Or(r.query.Get("format"), "text")
	if format != "text" && format != "json" {
		r.refuse("format", "text or json")
	}
	if r.err != nil {
		return nil, r.err
	}

	topics := slices.DeleteFunc(a.broker.Stats(f.topic), func(t broker.TopicStats) bool { return !r.sees(auth.Inspect, t.Spec.Name) })
	answer := statsReply{
		Version: a.broker.Self().Version, Health: "OK", StartTime: a.broker.Started().Unix(),
		Topics: f.topicRows(topics, a.broker.Self().ID), Producers: []clientRow{},
	}
	if err := a.broker.Health(topics); err != nil {
		answer.Health = "NOK - " + localize(r.vhost, strings.ReplaceAll(err.Error(), "\n", "; "))
	}
	if f.clients {
		answer.Producers = f.producerRows(a.broker.Publishers())
	}
	if r.monitors() {
		if answer.Trace = new(f.config.Trace.Stats()); withMemory {
			answer.Memory = daemon.ReadMemory()
		}
	}
	if format == "json" {
		return objectOf(answer)
	}
	return answer.text(), nil
}

func (f statsFilter) topicRows(topics []broker.TopicStats, self catalog.NodeID) []topicRow {
	rows := []topicRow{}
	for _, t := range topics {
		if _, ok := t.Spec.Channel(f.channel); !ok && f.channel != "" {
			continue
		}
		count := message.Partition(len(t.Partitions))
		if !f.perPartition {
			rows = append(rows, f.topicRow(share{t, 0, count}, self))
			continue
		}
		for number := range count {
			p := &t.Spec.Partitions[number]
			here := p.LedBy(self) || !f.leaderOnly && slices.Contains(p.Replicas, self)
			if here && (f.partition == message.AnyPartition || f.partition == number) {
				row := f.topicRow(share{t, number, number + 1}, self)
				row.Partition = strconv.Itoa(int(number))
				row.FullName += "-" + row.Partition
				rows = append(rows, row)
			}
		}
	}
	return rows
}

// share is the partitions that one row sums: from first up to, but not including, end.
type share struct {
	broker.TopicStats
	first, end message.Partition
}

func (f statsFilter) topicRow(s share, self catalog.NodeID) topicRow {
	t := s.Spec
	vhost, name := message.SplitTopic(t.Name)
	row := topicRow{
		Name: name, FullName: name, Vhost: vhost, Channels: []channelRow{}, Paused: t.Paused,
		Extended: t.Extended, Ordered: t.Ordered, Partitions: len(t.Partitions), Fsync: t.Fsync,
		RetentionMillis: cmp.Or(t.Retention, f.config.Retention).Milliseconds(), RetentionBytes: t.RetentionBytes, Traced: t.Traced,
	}
	for number := s.first; number < s.end; number++ {
		p := s.Partitions[number]
		row.Depth += p.Depth
		row.Messages += uint64(p.End)
		row.Bytes += p.Bytes
		row.DiskBytes += p.DiskBytes
		if t.Partitions[number].LedBy(self) {
			row.Leader = true
			row.Led++
		}
	}
	row.BackendDepth = row.Depth
	for _, ch := range t.Channels {
		if f.channel == "" || f.channel == ch.Name {
			row.Channels = append(row.Channels, f.channelRow(s, ch))
		}
	}
	slices.SortFunc(row.Channels, func(a, b channelRow) int { return cmp.Compare(a.Name, b.Name) })
	return row
}

func (f statsFilter) channelRow(s share, ch catalog.Channel) channelRow {
	row := channelRow{
		Name: ch.Name, Paused: ch.Paused, Skipped: ch.Skipped, Order: ch.Order, Clients: []clientRow{}, Damage: []damageRow{},
		Policy: policyRowOf(ch.Policy), Filter: ch.Filter, FixedFilter: ch.FixedFilter, Traced: ch.Traced || s.Spec.Traced,
	}
	var throttled []message.Partition
	looping := 0 // in those
	for number := s.first; number < s.end; number++ {
		c := s.Partitions[number].Channels[ch.ID]
		row.Depth += c.Depth
		row.InFlight += c.InFlight
		row.Deferred += c.Deferred
		row.Messages += c.Messages
		row.Requeues += c.Requeues
		row.Timeouts += c.Timeouts
		row.Waiting += c.Waiting
		row.Order = max(row.Order, c.Order)
		row.OverBudget = row.OverBudget || c.OverBudget
		row.BlockingKey = cmp.Or(row.BlockingKey, string(c.BlockingKey))
		row.Halted = row.Halted || c.Halted
		for _, d := range c.Damage {
			row.Damage = append(row.Damage, damageRow{number, d.File, d.Offsets.Start, d.Offsets.End})
		}
		row.Delayed += c.Indexed
		row.LostDelayed += c.LostDelayed
		row.Looping += c.Looping
		row.add(c.Departures)
		if c.Throttled {
			throttled, looping = append(throttled, number), looping+c.Looping
		}
		if c.DeadErr != nil {
			row.DeadLetterError = cmp.Or(row.DeadLetterError, fmt.Sprintf("partition %d: %v", number, c.DeadErr))
		}
	}
	vhost, _ := message.SplitTopic(s.Spec.Name)
	if row.DeadLetterError = localize(vhost, row.DeadLetterError); row.BlockingKey != "" && !f.sees(auth.Read, s.Spec.Name) {
		row.BlockingKey = ""
	}
	if throttled != nil {
		row.Throttled = fmt.Sprintf("fresh messages are held back in partitions %v: %d messages, over half of the window, "+
			"are requeued again and again with short delays", throttled, looping)
	}
	for _, c := range s.Consumers[ch.ID] {
		if c.Partition == message.AnyPartition || s.first <= c.Partition && c.Partition < s.end {
			row.ClientCount++
			if f.clients {
				row.Clients = append(row.Clients, consumerRow(c))
			}
		}
	}
	row.BackendDepth, row.ClientNum = row.Depth, row.ClientCount
	row.Backlog = row.Depth + uint64(row.InFlight+row.Deferred)
	return row
}

func newClientRow(c broker.Client) clientRow {
	return clientRow{
		ID: c.ID, Name: c.ID, Hostname: c.Hostname, Version: "V2", RemoteAddress: c.RemoteAddress, UserAgent: c.UserAgent,
		Connected: c.Connected.Unix(), SampleRate: c.SampleRate, Deflate: c.Deflate, Snappy: c.Snappy, Published: []pubCount{},
		DesiredTag: c.Tag, TLS: c.TLSVersion != "", TLSVersion: c.TLSVersion, TLSCipherSuite: c.TLSCipherSuite,
		Authed: c.Authed, AuthIdentity: c.AuthIdentity, AuthIdentityURL: c.AuthIdentityURL,
	}
}

func consumerRow(c broker.ConsumerStats) clientRow {
	row := newClientRow(c.Client)
	row.State, row.Ready, row.InFlight = stateSubscribed, c.Ready, c.InFlight
	row.Messages, row.Finishes, row.Requeues, row.Timeouts = c.Messages, c.Finishes, c.Requeues, c.Timeouts
	if c.Stopped {
		row.State = stateClosing
	}
	return row
}

func (f statsFilter) producerRows(publishers []broker.PublisherStats) []clientRow {
	rows := []clientRow{}
	for _, p := range publishers {
		row := newClientRow(p.Client)
		for _, topic := range slices.Sorted(maps.Keys(p.Messages)) {
			if (f.topic == "" || f.topic == topic) && f.sees(auth.Inspect, topic) {
				vhost, name := message.SplitTopic(topic)
				row.Published = append(row.Published, pubCount{name, p.Messages[topic], vhost})
			}
		}
		if len(row.Published) > 0 {
			rows = append(rows, row)
		}
	}
	return rows
}
