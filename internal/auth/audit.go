package auth

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"time"
)

// Audit logs who did what, and from where, whatever the log's level. The client's
// text goes in the values of attrs, which the log's handler escapes.
func (s *Session) Audit(what string, attrs ...slog.Attr) {
	id := s.identity.Load()
	if id.kind == external { // whose name may also be a user's
		attrs = append(slices.Clip(attrs), slog.Bool("auth_server", true))
	}
	s.guard.audit(id.name, s.origin, what, attrs)
}

// AuditStranger is Audit for a client that was not let in. So that it cannot flood the log, some lines may be left out.
func (g *Guard) AuditStranger(o Origin, what string, attrs ...slog.Attr) {
	if skipped, ok := g.strangerLines.admit(time.Now()); ok {
		g.audit("", o, what, slices.Concat(attrs, skipped))
	}
}

func (g *Guard) audit(name string, o Origin, what string, attrs []slog.Attr) {
	r := slog.NewRecord(time.Now(), slog.LevelInfo, "audit", 0)
	r.AddAttrs(slog.String("action", what), slog.String("by", name))
	r.AddAttrs(o.attrs()...)
	r.AddAttrs(attrs...)
	// It is a Logger that looks at the level, and not its Handler's Handle.
	_ = g.config.Logger.Handler().Handle(context.Background(), r)
}

// logFailure logs a failed login. The name is empty unless it is known to be no secret.
func (g *Guard) logFailure(o Origin, name string, err error) {
	if errors.Is(err, context.Canceled) { // no refusal: a client that asks several servers hangs up on the slower ones
		return
	}
	skipped, ok := g.failureLines.admit(time.Now())
	if !ok {
		return
	}
	attrs := o.attrs()
	if name != "" {
		attrs = append(attrs, slog.String("user", name))
	}
	if outage, ok := errors.AsType[outage](err); ok {
		err = outage.cause
	}
	attrs = append(attrs, slog.String("error", err.Error()))
	g.config.Logger.LogAttrs(context.Background(), slog.LevelWarn, "login refused", append(attrs, skipped...)...)
}

// throttle lets lines into the log at logRate.
type throttle struct {
	mu      sync.Mutex
	paid    time.Time
	skipped int
}

// admit reports whether a line may be logged, and gives it the count of any left out before it.
func (t *throttle) admit(now time.Time) (skipped []slog.Attr, ok bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if logRate.wait(t.paid, now) > 0 {
		t.skipped++
		return nil, false
	}
	if t.skipped > 0 {
		skipped = []slog.Attr{slog.Int("others_not_logged", t.skipped)}
	}
	t.skipped, t.paid = 0, logRate.charge(t.paid, now)
	return skipped, true
}
