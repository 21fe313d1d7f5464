package httpapi

import (
	"example.com/strand/internal/catalog"
	"example.com/strand/internal/channel"
	"example.com/strand/internal/daemon"
	"example.com/strand/internal/message"
	"example.com/strand/internal/trace"
)

// The rows of /stats have the fields of both dialects, then Strand's own.

type statsReply struct {
	Version   string         `json:"version"`
	Health    string         `json:"health"`
	StartTime int64          `json:"start_time"`
	Topics    []topicRow     `json:"topics"`
	Memory    *daemon.Memory `json:"memory,omitzero"`
	Producers []clientRow    `json:"producers"`

	Trace *trace.Stats `json:"trace,omitzero"`
}

type topicRow struct {
	Name         string       `json:"topic_name"`
	Channels     []channelRow `json:"channels"`
	Depth        uint64       `json:"depth"`
	BackendDepth uint64       `json:"backend_depth"`
	Messages     uint64       `json:"message_count"`
	Bytes        uint64       `json:"message_bytes"`
	Paused       bool         `json:"paused"`
	Latency      latency      `json:"e2e_processing_latency"`
	FullName     string       `json:"topic_full_name"`
	Partition    string       `json:"topic_partition"` // empty in a sum
	Leader       bool         `json:"is_leader"`
	Extended     bool         `json:"is_ext"`
	Ordered      bool         `json:"is_multi_ordered"`

	Vhost           message.Vhost `json:"vhost"`
	Partitions      int           `json:"partition_num"`
	Led             int           `json:"partitions_led"` // those that the row counts
	Fsync           bool          `json:"fsync"`
	DiskBytes       int64         `json:"disk_bytes"`
	RetentionMillis int64         `json:"retention_ms"`
	RetentionBytes  int64         `json:"retention_bytes"`
	Traced          bool          `json:"traced"`
}

type channelRow struct {
	Name         string      `json:"channel_name"`
	Depth        uint64      `json:"depth"`
	BackendDepth uint64      `json:"backend_depth"`
	InFlight     int         `json:"in_flight_count"`
	Deferred     int         `json:"deferred_count"`
	Messages     uint64      `json:"message_count"`
	Requeues     uint64      `json:"requeue_count"`
	Timeouts     uint64      `json:"timeout_count"`
	Clients      []clientRow `json:"clients"`
	ClientCount  int         `json:"client_count"`
	ClientNum    int         `json:"client_num"`
	Paused       bool        `json:"paused"`
	Backlog      uint64      `json:"backlogs"`
	Latency      latency     `json:"e2e_processing_latency"`
	Delayed      int         `json:"delayed_queue_count"` // of Deferred
	// Always empty, for the tools that expect them.
	DepthBytes int    `json:"depth_size"`
	DepthTime  string `json:"depth_ts"`
	Skipped    bool   `json:"skipped"`

	Order       catalog.Order `json:"order"`
	Waiting     int           `json:"waiting_count"`
	OverBudget  bool          `json:"over_budget"`
	BlockingKey string        `json:"blocking_key"`
	Halted      bool          `json:"halted"`
	Damage      []damageRow   `json:"damage"`

	departuresRow
	Looping         int    `json:"looping_count"`
	Throttled       string `json:"throttled"` // why, or empty
	LostDelayed     int    `json:"lost_delayed_count"`
	DeadLetterError string `json:"dead_letter_error"`

	Policy      policyRow `json:"policy"`
	Filter      string    `json:"filter"`
	FixedFilter bool      `json:"fixed_filter"`
	Traced      bool      `json:"traced"`
}

type departuresRow struct {
	Filtered    uint64 `json:"filtered_count"`
	Expired     uint64 `json:"expired_count"`
	Overflowed  uint64 `json:"overflow_count"`
	Refused     uint64 `json:"refused_count"`
	DeadLetters uint64 `json:"dead_letter_count"`
}

func (row *departuresRow) add(d channel.Departures) {
	row.Filtered += d.Filtered
	row.Expired += d.Expired
	row.Overflowed += d.Overflowed
	row.Refused += d.Refused
	row.DeadLetters += d.DeadLetters
}

type damageRow struct {
	Partition message.Partition `json:"partition"`
	File      string            `json:"file"`
	Start     message.Offset    `json:"start_offset"`
	End       message.Offset    `json:"end_offset"` // the first that is not damaged
}

// clientState has nsqd's numbers. A producer's is zero.
type clientState int

const (
	stateSubscribed clientState = 3
	stateClosing    clientState = 4
)

type clientRow struct {
	ID            string      `json:"client_id"`
	Name          string      `json:"name"`
	Hostname      string      `json:"hostname"`
	Version       string      `json:"version"`
	RemoteAddress string      `json:"remote_address"`
	UserAgent     string      `json:"user_agent"`
	State         clientState `json:"state"`
	Ready         int         `json:"ready_count"`
	InFlight      int         `json:"in_flight_count"`
	Messages      uint64      `json:"message_count"`
	Finishes      uint64      `json:"finish_count"`
	Requeues      uint64      `json:"requeue_count"`
	Timeouts      uint64      `json:"timeout_count"`
	Connected     int64       `json:"connect_ts"`
	SampleRate    int         `json:"sample_rate"`
	Deflate       bool        `json:"deflate"`
	Snappy        bool        `json:"snappy"`
	TLS           bool        `json:"tls"`
	DesiredTag    string      `json:"desired_tag"`
	Published     []pubCount  `json:"pub_counts"`

	TLSVersion      string `json:"tls_version"`
	TLSCipherSuite  string `json:"tls_cipher_suite"`
	Authed          bool   `json:"authed,omitzero"`
	AuthIdentity    string `json:"auth_identity,omitzero"`
	AuthIdentityURL string `json:"auth_identity_url,omitzero"`
}

type pubCount struct {
	Topic string        `json:"topic"`
	Count uint64        `json:"count"`
	Vhost message.Vhost `json:"vhost"`
}

// latency is not measured, and so has no samples.
type latency struct {
	Count       int         `json:"count"`
	Percentiles [0]struct{} `json:"percentiles"`
}
