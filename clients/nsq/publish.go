package nsq

import (
	"context"
	"errors"
	"fmt"
	"time"

	"example.com/strand/internal/message"
)

// Publish returns once the broker has stored the message durably. Like every
// publish, it copies the body, and retries for up to PubTimeout.
func (p *TopicProducerMgr) Publish(topic string, body []byte) error {
	return p.PublishContext(context.Background(), topic, body)
}

// PublishContext is Publish, giving up when ctx ends.
func (p *TopicProducerMgr) PublishContext(ctx context.Context, topic string, body []byte) error {
	return p.MultiPublishContext(ctx, topic, [][]byte{body})
}

// MultiPublish stores all the messages, in order in one partition, or none.
func (p *TopicProducerMgr) MultiPublish(topic string, bodies [][]byte) error {
	return p.MultiPublishContext(context.Background(), topic, bodies)
}

// MultiPublishContext is MultiPublish, giving up when ctx ends.
func (p *TopicProducerMgr) MultiPublishContext(ctx context.Context, topic string, bodies [][]byte) error {
	_, _, _, err := p.publish(ctx, topic, call{bodies: bodies})
	return err
}

// DeferredPublish stores a message now, to be delivered after delay. The broker
// bounds that by its --max-req-timeout, and an ordered topic takes no delay.
func (p *TopicProducerMgr) DeferredPublish(topic string, delay time.Duration, body []byte) error {
	return p.DeferredPublishContext(context.Background(), topic, delay, body)
}

// DeferredPublishContext is DeferredPublish, giving up when ctx ends.
func (p *TopicProducerMgr) DeferredPublishContext(ctx context.Context, topic string, delay time.Duration, body []byte) error {
	_, _, _, err := p.publish(ctx, topic, deferredCall(delay, body))
	return err
}

// PublishOrdered stores a message after the earlier ones with its key, and
// returns its id, offset and size. A key needs one writer at a time.
func (p *TopicProducerMgr) PublishOrdered(topic string, key, body []byte) (NewMessageID, uint64, uint32, error) {
	return p.PublishOrderedContext(context.Background(), topic, key, body)
}

// PublishOrderedContext is PublishOrdered, giving up when ctx ends.
func (p *TopicProducerMgr) PublishOrderedContext(ctx context.Context, topic string, key, body []byte) (NewMessageID, uint64, uint32, error) {
	return p.PublishOrderedWithJsonExtContext(ctx, topic, key, body, nil)
}

// PublishOrderedWithJsonExt is PublishOrdered with headers.
func (p *TopicProducerMgr) PublishOrderedWithJsonExt(topic string, key, body []byte, ext *MsgExt) (NewMessageID, uint64, uint32, error) {
	return p.PublishOrderedWithJsonExtContext(context.Background(), topic, key, body, ext)
}

// PublishOrderedWithJsonExtContext is PublishOrderedWithJsonExt, giving up when ctx ends.
func (p *TopicProducerMgr) PublishOrderedWithJsonExtContext(ctx context.Context, topic string, key, body []byte, ext *MsgExt) (NewMessageID, uint64, uint32, error) {
	return p.publish(ctx, topic, p.keyedCall(key, body, ext))
}

// PublishWithJsonExt is Publish with headers. It returns the id, offset and size.
func (p *TopicProducerMgr) PublishWithJsonExt(topic string, body []byte, ext *MsgExt) (NewMessageID, uint64, uint32, error) {
	return p.PublishWithJsonExtContext(context.Background(), topic, body, ext)
}

// PublishWithJsonExtContext is PublishWithJsonExt, giving up when ctx ends.
func (p *TopicProducerMgr) PublishWithJsonExtContext(ctx context.Context, topic string, body []byte, ext *MsgExt) (NewMessageID, uint64, uint32, error) {
	return p.publish(ctx, topic, labelledCall(message.Record{}, body, ext))
}

// PublishAndTrace is Publish with a trace id. It returns the id, offset and size.
func (p *TopicProducerMgr) PublishAndTrace(topic string, traceID uint64, body []byte) (NewMessageID, uint64, uint32, error) {
	return p.PublishAndTraceContext(context.Background(), topic, traceID, body)
}

// PublishAndTraceContext is PublishAndTrace, giving up when ctx ends.
func (p *TopicProducerMgr) PublishAndTraceContext(ctx context.Context, topic string, traceID uint64, body []byte) (NewMessageID, uint64, uint32, error) {
	return p.publish(ctx, topic, labelledCall(message.Record{TraceID: message.TraceID(traceID)}, body, nil))
}

// MultiPublishWithJsonExt is MultiPublish with headers for each body. The keys
// that they name must share a partition.
func (p *TopicProducerMgr) MultiPublishWithJsonExt(topic string, bodies [][]byte, exts []*MsgExt) error {
	c := multiCall(bodies, len(exts), func(i int, r *message.Record) error { return exts[i].label(r) })
	_, _, _, err := p.publish(context.Background(), topic, c)
	return err
}

// MultiPublishAndTrace is MultiPublish with a trace id for each body. It returns
// the first message's id and offset, and the size of them all.
func (p *TopicProducerMgr) MultiPublishAndTrace(topic string, traceIDs []uint64, bodies [][]byte) (NewMessageID, uint64, uint32, error) {
	return p.publish(context.Background(), topic, multiCall(bodies, len(traceIDs), func(i int, r *message.Record) error {
		r.TraceID = message.TraceID(traceIDs[i])
		return nil
	}))
}

// PublishAsync queues a message, waiting only for the topic's first route and
// for room in the queue. Unless it returns an error, the outcome is sent to
// done with args. If done is nil, a failure is logged.
func (p *TopicProducerMgr) PublishAsync(topic string, body []byte, done chan *ProducerTransaction, args ...any) error {
	return p.PublishAsyncContext(context.Background(), topic, body, done, args...)
}

// PublishAsyncContext is PublishAsync, giving up if ctx ends before the message is queued.
func (p *TopicProducerMgr) PublishAsyncContext(ctx context.Context, topic string, body []byte, done chan *ProducerTransaction, args ...any) error {
	return p.publishAsync(ctx, topic, call{bodies: [][]byte{body}}, done, args)
}

// MultiPublishAsync is MultiPublish in the manner of PublishAsync.
func (p *TopicProducerMgr) MultiPublishAsync(topic string, bodies [][]byte, done chan *ProducerTransaction, args ...any) error {
	return p.publishAsync(context.Background(), topic, call{bodies: bodies}, done, args)
}

// DeferredPublishAsync is DeferredPublish in the manner of PublishAsync.
func (p *TopicProducerMgr) DeferredPublishAsync(topic string, delay time.Duration, body []byte, done chan *ProducerTransaction, args ...any) error {
	return p.publishAsync(context.Background(), topic, deferredCall(delay, body), done, args)
}

// PublishAsyncWithJsonExt is PublishAsync with headers.
func (p *TopicProducerMgr) PublishAsyncWithJsonExt(topic string, body []byte, ext *MsgExt, done chan *ProducerTransaction, args ...any) error {
	return p.publishAsync(context.Background(), topic, labelledCall(message.Record{}, body, ext), done, args)
}

// PublishOrderedAsync is PublishOrdered in the manner of PublishAsync. A key's
// messages are stored in the order of the calls. When one fails, those of its
// key that are queued behind it fail with ErrEarlierFailed.
func (p *TopicProducerMgr) PublishOrderedAsync(topic string, key, body []byte, done chan *ProducerTransaction, args ...any) error {
	return p.PublishOrderedAsyncContext(context.Background(), topic, key, body, done, args...)
}

// PublishOrderedAsyncContext is PublishOrderedAsync, giving up if ctx ends before the message is queued.
func (p *TopicProducerMgr) PublishOrderedAsyncContext(ctx context.Context, topic string, key, body []byte, done chan *ProducerTransaction, args ...any) error {
	return p.publishAsync(ctx, topic, p.keyedCall(key, body, nil), done, args)
}

func (p *TopicProducerMgr) keyedCall(key, body []byte, ext *MsgExt) call {
	if len(key) == 0 {
		return call{err: errors.New("the order key is empty")}
	}
	label := message.Record{Key: key}
	if p.cfg.EnableTrace {
		label.TraceID = message.TraceID(hashKey(p.cfg.Hasher, key))
	}
	return labelledCall(label, body, ext)
}

func deferredCall(delay time.Duration, body []byte) call {
	return labelledCall(message.Record{Terms: message.Terms{Delay: delay}}, body, nil)
}

func labelledCall(label message.Record, body []byte, ext *MsgExt) call {
	err := ext.label(&label)
	return call{bodies: [][]byte{body}, labels: []message.Record{label}, err: err}
}

func multiCall(bodies [][]byte, labels int, label func(int, *message.Record) error) call {
	if labels != len(bodies) {
		return call{err: fmt.Errorf("%d bodies came with %d headers or trace ids", len(bodies), labels)}
	}
	c := call{bodies: bodies, labels: make([]message.Record, labels)}
	for i := 0; i < labels && c.err == nil; i++ {
		c.err = label(i, &c.labels[i])
	}
	return c
}
