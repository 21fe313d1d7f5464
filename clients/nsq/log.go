package nsq

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"sync"
)

// LogLevel is the severity of a log line.
type LogLevel int

// The levels, in rising order.
const (
	LogLevelDebug LogLevel = iota
	LogLevelInfo
	LogLevelWarning
	LogLevelError
)

// String returns the level's three-letter label.
func (l LogLevel) String() string {
	return [...]string{"DBG", "INF", "WRN", "ERR"}[min(max(l, LogLevelDebug), LogLevelError)]
}

// Logger is what SetLogger takes. A *log.Logger is one.
type Logger interface {
	Output(calldepth int, s string) error
}

// logging gives producers and consumers their log methods.
type logging struct {
	attrs []any // on every line

	logMu      sync.Mutex
	structured *slog.Logger // nil means slog.Default
	plain      Logger       // takes the place of structured
	level      LogLevel
}

// SetLogger sends lines of at least the given level to l. Nil turns logging off.
func (g *logging) SetLogger(l Logger, level LogLevel) {
	g.logMu.Lock()
	defer g.logMu.Unlock()
	g.structured, g.plain, g.level = slog.New(slog.DiscardHandler), l, level
}

// SetLoggerLevel drops lines below level.
func (g *logging) SetLoggerLevel(level LogLevel) {
	g.logMu.Lock()
	defer g.logMu.Unlock()
	g.level = level
}

// log runs the user's code, so no lock may be held. attrs are names and values.
func (g *logging) log(level LogLevel, text string, attrs ...any) {
	g.logMu.Lock()
	structured, plain, least := g.structured, g.plain, g.level
	g.logMu.Unlock()
	if level < least {
		return
	}
	attrs = slices.Concat(g.attrs, attrs)
	if plain != nil {
		line := fmt.Appendf(nil, "%s %s", level, text)
		for pair := range slices.Chunk(attrs, 2) {
			line = fmt.Appendf(line, " %s=%q", pair[0], fmt.Sprint(pair[1]))
		}
		_ = plain.Output(2, string(line)) // there is nowhere else to report it
		return
	}
	if structured == nil {
		structured = slog.Default()
	}
	levels := [...]slog.Level{slog.LevelDebug, slog.LevelInfo, slog.LevelWarn, slog.LevelError}
	structured.Log(context.Background(), levels[level], text, attrs...)
}

// retryLevel keeps a long outage to one warning.
func retryLevel(first bool) LogLevel {
	if first {
		return LogLevelWarning
	}
	return LogLevelDebug
}
