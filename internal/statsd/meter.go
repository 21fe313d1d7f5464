package statsd

import (
	"fmt"
	"strings"

	"example.com/strand/internal/broker"
	"example.com/strand/internal/daemon"
	"example.com/strand/internal/message"
	"example.com/strand/internal/partition"
)

// meter turns stats into statsd's lines.
type meter struct {
	config     Config
	prefix     string
	last, next map[string][]total // by name, then partition
	lines      []string
}

// total is a partition's running count. It is known only while this node leads the partition.
type total struct {
	count uint64
	known bool
}

func newMeter(c Config, node string) *meter {
	m := &meter{config: c, prefix: strings.ReplaceAll(c.Prefix, "%s", strings.NewReplacer(".", "_", ":", "_").Replace(node))}
	if m.prefix != "" && !strings.HasSuffix(m.prefix, ".") {
		m.prefix += "."
	}
	return m
}

// read returns the levels now, and the counts since the last call.
func (m *meter) read(topics []broker.TopicStats, memory *daemon.Memory) []string {
	m.last, m.next, m.lines = m.next, map[string][]total{}, nil
	for _, t := range topics {
		if m.wants(t.Spec.Name) {
			m.topic(t)
		}
	}
	if m.config.Memory {
		m.gauge("mem.heap_objects", memory.HeapObjects)
		m.gauge("mem.heap_idle_bytes", memory.HeapIdleBytes)
		m.gauge("mem.heap_in_use_bytes", memory.HeapInUseBytes)
		m.gauge("mem.heap_released_bytes", memory.HeapReleasedBytes)
		m.gauge("mem.gc_pause_usec_100", memory.GCPauseMicros100)
		m.gauge("mem.gc_pause_usec_99", memory.GCPauseMicros99)
		m.gauge("mem.gc_pause_usec_95", memory.GCPauseMicros95)
		m.gauge("mem.next_gc_bytes", memory.NextGCBytes)
		m.counter("mem.gc_runs", []total{{uint64(memory.GCRuns), true}})
	}
	return m.lines
}

func (m *meter) wants(name string) bool {
	return !m.config.ExcludeEphemeral || !message.Ephemeral(name)
}

func (m *meter) topic(t broker.TopicStats) {
	each := func(count func(*partition.Stats) uint64) []total {
		totals := make([]total, len(t.Partitions))
		for i := range totals {
			totals[i] = total{count(&t.Partitions[i]), t.Partitions[i].Channels != nil}
		}
		return totals
	}
	name := "topic." + t.Spec.Name + "."
	if escaped, local, elsewhere := strings.Cut(t.Spec.Name, "/"); elsewhere {
		name = "vhost." + escaped + ".topic." + local + "."
	}
	depth := sum(each(func(p *partition.Stats) uint64 { return p.Depth }))
	m.gauge(name+"depth", depth)
	m.gauge(name+"backend_depth", depth)
	m.counter(name+"message_count", each(func(p *partition.Stats) uint64 { return uint64(p.End) }))
	m.counter(name+"message_bytes", each(func(p *partition.Stats) uint64 { return p.Bytes }))

	for _, ch := range t.Spec.Channels {
		if !m.wants(ch.Name) {
			continue
		}
		name := name + "channel." + ch.Name + "."
		m.gauge(name+"clients", uint64(len(t.Consumers[ch.ID])))
		for _, f := range channelFigures {
			if totals := each(func(p *partition.Stats) uint64 { return f.of(p.Channels[ch.ID]) }); f.runs {
				m.counter(name+f.name, totals)
			} else {
				m.gauge(name+f.name, sum(totals))
			}
		}
	}
}

var channelFigures = []struct {
	name string
	runs bool // it is a running count
	of   func(partition.ChannelStats) uint64
}{
	{"depth", false, func(c partition.ChannelStats) uint64 { return c.Depth }},
	{"backend_depth", false, func(c partition.ChannelStats) uint64 { return c.Depth }},
	{"in_flight_count", false, func(c partition.ChannelStats) uint64 { return uint64(c.InFlight) }},
	{"deferred_count", false, func(c partition.ChannelStats) uint64 { return uint64(c.Deferred) }},
	{"message_count", true, func(c partition.ChannelStats) uint64 { return c.Messages }},
	{"requeue_count", true, func(c partition.ChannelStats) uint64 { return c.Requeues }},
	{"timeout_count", true, func(c partition.ChannelStats) uint64 { return c.Timeouts }},
	{"expired_count", true, func(c partition.ChannelStats) uint64 { return c.Expired }},
	{"dead_letter_count", true, func(c partition.ChannelStats) uint64 { return c.DeadLetters }},
}

func sum(totals []total) (n uint64) {
	for _, t := range totals {
		n += t.count
	}
	return n
}

func (m *meter) gauge(name string, level uint64) {
	m.lines = append(m.lines, fmt.Sprintf("%s%s:%d|g\n", m.prefix, name, level))
}

// counter goes by partition, or a new leader would report all that its partition has ever had.
func (m *meter) counter(name string, totals []total) {
	var growth uint64
	last := m.last[name]
	for i, now := range totals {
		if i >= len(last) { // made since
			growth += now.count
		} else if last[i].known && now.count > last[i].count {
			growth += now.count - last[i].count
		}
	}
	m.next[name] = totals
	m.lines = append(m.lines, fmt.Sprintf("%s%s:%d|c\n", m.prefix, name, growth))
}
