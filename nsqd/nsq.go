package main

import (
	"errors"
	"fmt"
	"strconv"

	"example.com/strand/internal/cli"
)

// defineNSQ defines the flags of both NSQ dialects that are not Strand's own.
func defineNSQ(f *cli.Flags) {
	f.NSQ("unless --lookupd-tcp-address names the nsqlookupds, this node is standalone and keeps the only copy of its messages")
	f.Alias("max-message-size", "max-msg-size", nil)
	f.Alias("topology-zone", "zone", nil)
	f.Alias("retention-days", "retention", func(text string) (string, error) {
		days, err := strconv.ParseUint(text, 10, 16)
		if err != nil {
			return "", errors.New("want a whole number of days, such as 3")
		}
		if days == 0 { // Youzan's way to ask for the default
			return f.Lookup("retention").DefValue, nil
		}
		return fmt.Sprint(days*24, "h"), nil
	})

	f.Inert(`id node-id worker-id topology-region lookup-ping-interval http-client-connect-timeout http-client-request-timeout
		mem-queue-size sync-every sync-timeout use-fsync? start-as-fix-mode? auto-clean-interval default-commit-buf max-commit-buf
		queue-read-buffer-size queue-write-buffer-size pub-queue-size max-pub-waiting-size sleepms-between-log-sync-pull
		queue-scan-interval queue-scan-refresh-interval queue-scan-selection-count queue-scan-worker-pool-max queue-scan-dirty-percent
		queue-topic-job-worker-pool-max max-channel-delayed-qnum ack-old-than-time allow-sub-ext-compatible?
		output-buffer-timeout min-output-buffer-timeout max-output-buffer-timeout max-output-buffer-size
		e2e-processing-latency-window-time kv-block-cache kv-write-buffer-size kv-max-write-buffer-number`)

	f.Lacking("e2e-processing-latency-percentile", "latency is not measured, so /stats and statsd have no percentiles; a trace has each step's time")
	f.Lacking("remote-tracer", "traces stay on this node's disk, where /trace finds them; --trace-otlp-endpoint also sends them to a collector")
	f.Lacking("retention-size-per-day", "finished messages go by age, or when the disk runs low; a topic's retention_bytes bounds them by size")
	f.Lacking("ack-retry-cnt", "no message is finished for failing often; a channel's max_attempts makes it a dead letter")
	f.Lacking("max-channel-consumers max-conn-for-client", "only --max-connections and a vhost's max_connections bound clients")
	f.Lacking("channel-ratelimit-kb", "channels deliver as fast as their consumers take")
	f.Lacking("allow-ext-compatible?", "a topic made with extend=false refuses headers, and never drops them; /topic/meta/update extends it")
	f.Lacking("allow-zan-test-skip?", "test messages are delivered like any other, unless the channel has a filter")
	f.Lacking("kv-enabled?", "there is no key-value copy of a topic; /messages finds messages by id, time and key")
	f.Lacking("enable-experiment", "consumers are not chosen by region or zone")
}
