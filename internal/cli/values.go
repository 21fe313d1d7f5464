package cli

import (
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"math"
	"strconv"
	"strings"
	"time"
)

// value is a flag whose refusal gives an example, where the standard ones say "parse error".
type value[T any] struct {
	to     *T
	parse  func(string) (T, error)
	format func(T) string
}

func (v value[T]) Set(text string) (err error) {
	*v.to, err = v.parse(text)
	return err
}

func (v value[T]) String() string {
	if v.to == nil { // the flag package tries a zero value
		return ""
	}
	return v.format(*v.to)
}

func (v value[T]) Get() any { return *v.to }

// nsqPeriod is a duration that NSQ has too, so a file may give it as a number of milliseconds.
type nsqPeriod struct{ value[time.Duration] }

type list []string

func (l *list) Get() any { return append([]string{}, *l...) }

func (l *list) Set(text string) error {
	*l = append(*l, text)
	return nil
}

func (l *list) String() string { return strings.Join(*l, ",") }

func parseToggle(text string) (bool, error) {
	on, err := strconv.ParseBool(text)
	if err != nil {
		return false, errors.New("want true or false")
	}
	return on, nil
}

type toggle struct{ value[bool] }

func (toggle) IsBoolFlag() bool { return true }

func parseCount(text string) (int, error) {
	n, err := strconv.Atoi(text)
	if err != nil {
		return 0, errors.New("want a whole number, such as 5")
	}
	return n, nil
}

func parsePeriod(text string) (time.Duration, error) {
	d, err := time.ParseDuration(text)
	if err != nil {
		return 0, errors.New("want a duration with a unit, such as 500ms, 90s or 72h")
	}
	return d, nil
}

// level may change while the program logs.
type level struct{ slog.LevelVar }

// Set takes one dialect's words and the other's numbers.
func (l *level) Set(text string) error {
	byNumber := []slog.Level{slog.LevelError, slog.LevelWarn, slog.LevelInfo, slog.LevelDebug}
	if n, err := strconv.ParseUint(text, 10, 8); err == nil {
		l.LevelVar.Set(byNumber[min(int(n), len(byNumber)-1)])
	} else if strings.EqualFold(text, "fatal") {
		l.LevelVar.Set(slog.LevelError)
	} else if l.UnmarshalText([]byte(text)) != nil {
		return errors.New("want debug, info, warn or error, or a number from 0 (error) to 3 (debug)")
	}
	return nil
}

func (l *level) String() string { return strings.ToLower(l.Level().String()) }

func (l *level) Get() any { return l.String() }

var units = []struct {
	suffix string
	bytes  int64
}{{"GiB", 1 << 30}, {"MiB", 1 << 20}, {"KiB", 1 << 10}}

// Size is a flag that takes a number of bytes.
func Size[T int | int64](to *T) flag.Value { return value[T]{to, parseSize[T], formatSize[T]} }

func parseSize[T int | int64](text string) (T, error) {
	scale := int64(1)
	for _, u := range units {
		if number, ok := strings.CutSuffix(text, u.suffix); ok {
			text, scale = number, u.bytes
			break
		}
	}
	n, err := strconv.ParseInt(text, 10, 64)
	if err != nil || n < 0 || n > math.MaxInt64/scale || int64(T(n*scale)) != n*scale {
		return 0, errors.New("want a number of bytes, such as 1048576, 512KiB, 64MiB or 1GiB")
	}
	return T(n * scale), nil
}

func formatSize[T int | int64](bytes T) string {
	for _, u := range units {
		if n := int64(bytes); n > 0 && n%u.bytes == 0 {
			return fmt.Sprint(n/u.bytes, u.suffix)
		}
	}
	return fmt.Sprint(bytes)
}
