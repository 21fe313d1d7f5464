package auth

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"
)

// Audit logs who did what, and from where, whatever the log's level. The client's
// text goes in the values of attrs, which the log's handler escapes.
func (s *Session) Audit(what string, attrs ...slog.Attr) {
	id := s.identity.Load()
	r := slog.NewRecord(time.Now(), slog.LevelInfo, "audit", 0)
	r.AddAttrs(slog.String("action", what), slog.String("by", id.name))
	if id.kind == external { // whose name may also be a user's
		r.AddAttrs(slog.Bool("auth_server", true))
	}
	r.AddAttrs(s.origin.attrs()...)
	r.AddAttrs(attrs...)
	// It is a Logger that looks at the level, and not its Handler's Handle.
	_ = s.guard.config.Logger.Handler().Handle(context.Background(), r)
}

// failureLog logs failed logins at logRate, and counts the rest in the next line.
type failureLog struct {
	logger *slog.Logger

	mu       sync.Mutex
	paid     time.Time
	unlogged int
}

// note logs a failure. The name is empty unless it is known to be no secret.
func (l *failureLog) note(o Origin, name string, err error) {
	unlogged, ok := l.admit(time.Now())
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
	if unlogged > 0 {
		attrs = append(attrs, slog.Int("others_not_logged", unlogged))
	}
	l.logger.LogAttrs(context.Background(), slog.LevelWarn, "login refused", attrs...)
}

func (l *failureLog) admit(now time.Time) (unlogged int, ok bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if logRate.wait(l.paid, now) > 0 {
		l.unlogged++
		return 0, false
	}
	unlogged, l.unlogged, l.paid = l.unlogged, 0, logRate.charge(l.paid, now)
	return unlogged, true
}
