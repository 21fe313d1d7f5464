package main

import (
	"fmt"
	"math"
	"time"
)

// metric is something that a round measures.
type metric int

const (
	messages metric = iota // confirmed, delivered and acknowledged
	elapsed
	rate
	cpu    // the broker's
	memory // the broker's, resident
	p50    // from publish to handler
	p99
	rest       // what a handler's work or a publisher's pause really took
	repeats    // further deliveries
	keysAtOnce // the most that were being handled

	gap      // the longest that a publisher went without a confirm, across a fault
	failures // publishes that returned an error, across a fault

	fillTime
	rateBefore // on the same broker, before it was filled
	anonMemory // the broker's, resident and backed by no file

	dueRate
	lateP50 // from the stored time plus the delay, to the handler
	lateP99
	lateFromCall // from just before the publish call instead
	indexedShare

	steps // written to the trace log, or dropped by it
	dropped
	droppedShare
	searchByTrace
	searchByID
	seekTime

	metricCount
)

var metricStyles = [metricCount]struct {
	title    string
	decimals int
}{
	messages:      {"messages", 0},
	elapsed:       {"s", 2},
	rate:          {"messages/s", 0},
	cpu:           {"CPU µs/message", 2},
	memory:        {"peak MB", 1},
	p50:           {"p50 µs", 0},
	p99:           {"p99 µs", 0},
	rest:          {"µs per timer", 0},
	repeats:       {"repeats", 0},
	keysAtOnce:    {"keys at once", 0},
	gap:           {"gap ms", 0},
	failures:      {"errors", 0},
	fillTime:      {"s to fill", 1},
	rateBefore:    {"messages/s before", 0},
	anonMemory:    {"peak anonymous MB", 1},
	dueRate:       {"due/s", 0},
	lateP50:       {"p50 ms late", 1},
	lateP99:       {"p99 ms late", 1},
	lateFromCall:  {"p99 ms late by the call", 1},
	indexedShare:  {"% indexed", 1},
	steps:         {"events/message", 2},
	dropped:       {"events dropped", 0},
	droppedShare:  {"% dropped", 2},
	searchByTrace: {"slowest ms by trace id", 1},
	searchByID:    {"slowest ms by message id", 1},
	seekTime:      {"slowest seek ms", 1},
}

func (m metric) String() string { return metricStyles[m].title }

func (m metric) format(value float64) string {
	return fmt.Sprintf("%.*f", metricStyles[m].decimals, value)
}

func (m metric) better(a, b float64) bool {
	if m == rate {
		return a > b
	}
	return a < b
}

// figures holds the metrics that were measured.
type figures map[metric]float64

// setUnlessZero is for a metric that is zero only where it cannot be measured.
func (f figures) setUnlessZero(m metric, value float64) {
	if value != 0 {
		f[m] = value
	}
}

func (f figures) cell(m metric) string {
	value, measured := f[m]
	if !measured {
		return "n/a"
	}
	return m.format(value)
}

func micros(d time.Duration) float64 { return float64(d) / float64(time.Microsecond) }
func millis(d time.Duration) float64 { return float64(d) / float64(time.Millisecond) }

// bound is the range, ends included, in which a metric must lie.
type bound struct {
	metric      metric
	least, most float64
}

func atMost(m metric, most float64) bound   { return bound{m, math.Inf(-1), most} }
func atLeast(m metric, least float64) bound { return bound{m, least, math.Inf(1)} }

// checkBounds names the first figure that is absent or out of bounds.
func checkBounds(bounds []bound, f figures) error {
	for _, b := range bounds {
		switch value, measured := f[b.metric]; {
		case !measured:
			return fmt.Errorf("%v not measured", b.metric)
		case value < b.least:
			return fmt.Errorf("%s %v is under %g", f.cell(b.metric), b.metric, b.least)
		case value > b.most:
			return fmt.Errorf("%s %v is over %g", f.cell(b.metric), b.metric, b.most)
		}
	}
	return nil
}
