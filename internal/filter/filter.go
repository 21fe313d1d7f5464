// Package filter chooses messages by their headers, as the partitioned dialect's ext_filter asks.
package filter

import "regexp"

// Filter is a parsed ext_filter. It never changes, and nil is the filter that passes everything.
type Filter struct {
	text    string
	tests   []test
	all     bool // every test must hold, and not just one
	inverse bool
}

// test is a condition on one header.
type test struct {
	path    path
	equal   string // never empty, unless there is a pattern
	pattern *regexp.Regexp
}

func (t *test) holds(headers []byte) bool {
	value := t.path.find(headers)
	if t.pattern != nil {
		return t.pattern.MatchString(value)
	}
	return value == t.equal
}

// Match reports whether a message with these stored headers is delivered. One
// with no headers passes only an inverse filter.
func (f *Filter) Match(headers []byte) bool {
	return f == nil || f.inverse != (len(headers) > 0 && f.holds(headers))
}

func (f *Filter) holds(headers []byte) bool {
	for i := range f.tests {
		if f.tests[i].holds(headers) != f.all {
			return !f.all
		}
	}
	return f.all
}

// String returns JSON that Parse reads, and "" for nil. It is the same for
// filters that differ only in layout, or in the order of a list.
func (f *Filter) String() string {
	if f == nil {
		return ""
	}
	return f.text
}
