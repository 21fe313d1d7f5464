package nsq

import (
	"fmt"
	"runtime/debug"

	"example.com/strand/internal/message"
)

// Handler processes messages. Returning nil finishes the message. An error or
// a panic requeues it, after a delay that grows with each attempt, until
// Config.MaxAttempts makes it a dead letter.
type Handler interface {
	HandleMessage(m *Message) error
}

// HandlerFunc makes a Handler of a function.
type HandlerFunc func(m *Message) error

// HandleMessage calls f.
func (f HandlerFunc) HandleMessage(m *Message) error { return f(m) }

// FailedMessageLogger is a Handler that wants the messages that have used up a
// MaxAttempts that the user set. Each then becomes a dead letter, unless
// LogFailedMessage responds to it.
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
		cause := recover()
		c.log(LogLevelError, "handler panicked", "id", m.id(), "panic", cause, "stack", string(debug.Stack()))
		switch attempts := m.from.attempts; {
		case !m.claim():
		case !c.cfg.spent(attempts), failed != nil && attempts == c.cfg.MaxAttempts:
			m.from.OnRequeue(m, -1, true) // failed gets the next delivery, where it may panic in turn
		default:
			c.giveUp(m, fmt.Sprint("panic: ", cause))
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
		c.exhaust(m, failed, fmt.Sprintf("delivered again after the consumer's limit of %d attempts", limit))
		return false
	}
	err := handle(m)
	if err != nil {
		c.log(LogLevelWarning, "handler failed", "id", m.id(), "attempts", m.Attempts, "error", err)
	}
	switch {
	case m.IsAutoResponseDisabled():
	case err != nil && c.cfg.spent(m.from.attempts):
		c.exhaust(m, failed, err.Error())
	case err != nil:
		m.Requeue(-1)
	case m.Delegate != m.from:
		m.Finish()
	default:
		return m.claim()
	}
	return false
}

// spent reports whether a failure on the given attempt is the last that MaxAttempts allows.
func (c *Config) spent(attempts uint16) bool {
	if c.MaxAttempts == AutoMaxAttempts {
		return attempts >= autoAttempts
	}
	return c.MaxAttempts > 0 && attempts >= c.MaxAttempts
}

// exhaust gives up on m, unless it has had a response. Under AutoMaxAttempts the
// broker may keep the message, so failed is not told that it is dead.
func (c *Consumer) exhaust(m *Message, failed FailHandlerFunc, detail string) {
	if failed != nil && c.cfg.MaxAttempts != AutoMaxAttempts && !m.HasResponded() {
		failed(m)
	}
	if m.claim() {
		c.giveUp(m, detail)
	}
}

func (c *Consumer) giveUp(m *Message, detail string) {
	r := message.Rejection{Reason: message.AttemptLimit, Detail: detail}
	if r.Tentative = c.cfg.MaxAttempts == AutoMaxAttempts; r.Tentative {
		r.Delay = c.cfg.requeueDelay(m.from.attempts)
	} else {
		c.log(LogLevelError, "message has used up MaxAttempts, and becomes a dead letter", "id", m.id(), "attempts", m.from.attempts)
	}
	m.from.reject(m, r)
}
