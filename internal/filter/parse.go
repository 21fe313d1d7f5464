package filter

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// Limits on a filter.
const (
	MaxBytes        = 8 << 10 // of its JSON
	maxListLength   = 64
	maxPatternBytes = 512
)

// ErrInvalid reports a filter that cannot be used.
var ErrInvalid = errors.New("invalid filter")

type kind int

const (
	kindEqual kind = iota + 1
	kindRegexp
	kindGlob
	kindList
)

// spec is a filter as clients write it.
type spec struct {
	Kind    kind `json:"type"`
	Inverse bool `json:"inverse,omitzero"`
	pair
	List []pair `json:"filter_data_list,omitempty"`
}

type pair struct {
	Key  string `json:"filter_ext_key"`
	Data string `json:"filter_data,omitzero"`
}

// Parse reads a filter's JSON. It returns nil for one that names neither key nor
// data, which Java clients send when they have none.
func Parse(text []byte) (*Filter, error) {
	f, err := parse(text)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrInvalid, err)
	}
	return f, nil
}

func parse(text []byte) (*Filter, error) {
	s, err := decode(text)
	if err != nil || s.pair == (pair{}) && len(s.List) == 0 {
		return nil, err
	}
	f := &Filter{inverse: s.Inverse, all: s.Key == "all"}
	pairs, err := s.pairs()
	if err != nil {
		return nil, err
	}
	for _, p := range pairs {
		t, err := p.compile(s.Kind)
		if err != nil {
			return nil, err
		}
		f.tests = append(f.tests, t)
	}

	slices.SortFunc(s.List, func(a, b pair) int { return cmp.Or(cmp.Compare(a.Key, b.Key), cmp.Compare(a.Data, b.Data)) })
	s.List = slices.Compact(s.List)
	var canonical strings.Builder
	encoder := json.NewEncoder(&canonical)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(s); err != nil {
		return nil, err
	}
	f.text = strings.TrimSpace(canonical.String())
	return f, checkSize(len(f.text)) // escapes may have made it longer
}

func checkSize(size int) error {
	if size > MaxBytes {
		return fmt.Errorf("%d bytes is over the limit of %d", size, MaxBytes)
	}
	return nil
}

func decode(text []byte) (s spec, err error) {
	if err := checkSize(len(text)); err != nil {
		return s, err
	}
	if text = bytes.TrimSpace(bytes.TrimPrefix(text, []byte("\uFEFF"))); len(text) == 0 {
		return s, nil
	}
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.DisallowUnknownFields() // to overlook a misspelt "inverse" would skip the very messages wanted
	err = decoder.Decode(&s)
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return s, fmt.Errorf("%s cannot be a JSON %.40s", cmp.Or(strings.TrimPrefix(wrong.Field, "pair."), "it"), wrong.Value)
	} else if err == nil && decoder.InputOffset() < int64(len(text)) {
		err = errors.New("text follows the JSON object")
	}
	return s, err
}

// pairs returns the conditions that s combines.
func (s *spec) pairs() ([]pair, error) {
	switch {
	case s.Kind < kindEqual || s.Kind > kindList:
		return nil, fmt.Errorf("type %d is none of 1 (equal), 2 (regexp), 3 (glob) and 4 (any or all)", s.Kind)
	case s.Kind != kindList && len(s.List) > 0:
		return nil, errors.New("only type 4 takes filter_data_list")
	case s.Kind != kindList:
		return []pair{s.pair}, nil
	case s.Key != "any" && s.Key != "all":
		return nil, fmt.Errorf("type 4 takes any or all as its filter_ext_key, not %.80q", s.Key)
	case s.Data != "":
		return nil, errors.New("type 4 takes filter_data_list, not filter_data")
	case len(s.List) == 0 || len(s.List) > maxListLength:
		return nil, fmt.Errorf("filter_data_list has %d entries, outside 1 to %d", len(s.List), maxListLength)
	}
	return s.List, nil
}

func (p pair) compile(k kind) (t test, err error) {
	if p.Key == "" {
		return t, errors.New("filter_ext_key is empty")
	} else if p.Data == "" {
		return t, fmt.Errorf("filter_data is empty for %.80q", p.Key)
	}
	if t.path, err = parsePath(p.Key); err != nil {
		return t, err
	}
	name, compile := "regexp", compileRegexp
	switch k {
	case kindEqual, kindList:
		t.equal = p.Data
		return t, nil
	case kindGlob:
		name, compile = "glob", compileGlob
	}
	if len(p.Data) > maxPatternBytes {
		return t, fmt.Errorf("a %s of %d bytes is over the limit of %d", name, len(p.Data), maxPatternBytes)
	}
	if t.pattern, err = compile(p.Data); err != nil {
		return t, fmt.Errorf("%s %.80q: %w", name, p.Data, err)
	}
	return t, nil
}
