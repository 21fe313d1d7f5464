// Package nsq is the Go client for Strand. Its API is that of
// github.com/youzan/go-nsq; docs/client.md is the manual and lists the
// differences.
//
// A [TopicProducerMgr] publishes. Concurrent calls share batches, and a batch
// that is sent again after a lost connection is stored once. A [Consumer] runs
// handlers on the messages of one channel, and acknowledges only what they
// finish. An [Admin] sets policies, steers delayed, held and dead messages,
// searches messages and traces, and manages users and vhosts.
package nsq
