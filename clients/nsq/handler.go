package nsq

import (
	"runtime/debug"
)

// Handler processes messages. Returning nil finishes the message. An error or
// a panic requeues it, after a delay that grows with each attempt.
type Handler interface {
	HandleMessage(m *Message) error
}

// HandlerFunc makes a Handler of a function.
type HandlerFunc func(m *Message) error

// HandleMessage calls f.
func (f HandlerFunc) HandleMessage(m *Message) error { return f(m) }

// FailedMessageLogger is a Handler that wants the deliveries past MaxAttempts.
// Each is requeued afterwards, unless LogFailedMessage calls its Finish.
type FailedMessageLogger interface {
	LogFailedMessage(m *Message)
}

// FailHandlerFunc is LogFailedMessage as a function.
type FailHandlerFunc func(m *Message)

// AddHandler runs handler on one more goroutine.
func (c *Consumer) AddHandler(handler Handler) { c.AddConcurrentHandlers(handler, 1) }

// AddConcurrentHandlers runs handler on that many more goroutines.
func (c *Consumer) AddConcurrentHandlers(handler Handler, concurrency int) {
	var failed FailHandlerFunc
	if logger, ok := handler.(FailedMessageLogger); ok {
		failed = logger.LogFailedMessage
	}
	c.AddConcurrentHandlerFuncs(handler.HandleMessage, failed, concurrency)
}

// AddConcurrentHandlerFuncs is AddConcurrentHandlers for functions. failed may be nil.
func (c *Consumer) AddConcurrentHandlerFuncs(handle HandlerFunc, failed FailHandlerFunc, concurrency int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if concurrency < 1 || c.running.Err() != nil {
		return
	}
	for range concurrency {
		c.handlers.Go(func() { c.work(handle, failed, nil) })
	}
	c.inbox.resize(func(w *window) { w.handlers += concurrency })
}

// work runs one handler until the inbox closes. If the handler panics or ends
// its goroutine, a new one takes over, starting with the message that it left.
func (c *Consumer) work(handle HandlerFunc, failed FailHandlerFunc, m *Message) {
	defer func() {
		if m == nil {
			return
		}
		c.log(LogLevelError, "handler panicked", "id", m.id(), "panic", recover(), "stack", string(debug.Stack()))
		if m.claim() {
			m.from.OnRequeue(m, -1, true)
		}
		c.handlers.Go(func() { c.work(handle, failed, m) })
	}()
	for finish := false; ; {
		if m = c.inbox.next(m, finish); m == nil {
			return
		}
		finish = c.handle(handle, failed, m)
	}
}

// handle reports whether m remains to be finished. Leaving that to inbox.next
// saves taking the lock twice for each message.
func (c *Consumer) handle(handle HandlerFunc, failed FailHandlerFunc, m *Message) bool {
	if limit := c.cfg.MaxAttempts; limit > 0 && m.Attempts > limit {
		c.log(LogLevelError, "message is past MaxAttempts", "id", m.id(), "attempts", m.Attempts)
		if failed != nil {
			failed(m)
		}
		m.Requeue(-1)
		return false
	}
	err := handle(m)
	if err != nil {
		c.log(LogLevelWarning, "handler failed", "id", m.id(), "attempts", m.Attempts, "error", err)
	}
	switch {
	case m.IsAutoResponseDisabled():
	case err != nil:
		m.Requeue(-1)
	case m.Delegate != m.from:
		m.Finish()
	default:
		return m.claim()
	}
	return false
}
