package nsq

import (
	"encoding/json"

	"example.com/strand/internal/filter"
)

// Filter chooses messages by their headers. It is the JSON of Youzan's ext_filter,
// which the functions below write, and empty for none. A header's name is a path:
// "a.b" is the member b of the object a.
type Filter string

// HeaderValue is the condition that a header has a value.
type HeaderValue struct {
	Name  string `json:"filter_ext_key"`
	Value string `json:"filter_data"`
}

type filterForm struct {
	Type filterType `json:"type"`
	HeaderValue
	List    []HeaderValue `json:"filter_data_list,omitzero"`
	Inverse bool          `json:"inverse,omitzero"`
}

type filterType int

const (
	filterEqual filterType = iota + 1
	filterRegexp
	filterGlob
	filterList
)

func newFilter(typ filterType, name, value string, list []HeaderValue) Filter {
	return filterForm{Type: typ, HeaderValue: HeaderValue{name, value}, List: list}.filter()
}

func (f filterForm) filter() Filter {
	text, _ := json.Marshal(f) // strings and numbers always marshal
	return Filter(text)
}

// FilterEqual passes the messages whose header has the value.
func FilterEqual(name, value string) Filter { return newFilter(filterEqual, name, value, nil) }

// FilterRegexp passes the messages whose header holds a match of a Go regular expression.
func FilterRegexp(name, pattern string) Filter { return newFilter(filterRegexp, name, pattern, nil) }

// FilterGlob passes the messages whose whole header matches a pattern such as "eu-*".
func FilterGlob(name, pattern string) Filter { return newFilter(filterGlob, name, pattern, nil) }

// FilterAny passes the messages that meet one of the conditions.
func FilterAny(conditions ...HeaderValue) Filter { return newFilter(filterList, "any", "", conditions) }

// FilterAll passes the messages that meet every condition.
func FilterAll(conditions ...HeaderValue) Filter { return newFilter(filterList, "all", "", conditions) }

// Inverse passes the messages that f does not. An empty or malformed f stays as it is.
func (f Filter) Inverse() Filter {
	var form filterForm
	if json.Unmarshal([]byte(f.canonical()), &form) != nil {
		return f
	}
	form.Inverse = !form.Inverse
	return form.filter()
}

// canonical returns "" unless f is a valid filter.
func (f Filter) canonical() string {
	parsed, _ := filter.Parse([]byte(f)) // Config.Validate reports the error
	return parsed.String()
}
