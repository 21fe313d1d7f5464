package filter

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"

	"example.com/strand/internal/message"
)

// path names a header, or a value nested in one. It is walked here, because to
// gjson's own paths a key's '#', '*', '@' and '|' are syntax.
type path struct {
	whole string // the steps with their dots, as one header's name
	steps []step
}

type step struct {
	name  string
	index int // in an array; negative if name is no number
}

// parsePath splits key at its dots. A backslash makes the next character plain.
func parsePath(key string) (path, error) {
	var names []string
	var name []byte
	for i := 0; i < len(key); i++ {
		if key[i] == '.' {
			names, name = append(names, string(name)), name[:0]
			continue
		}
		if key[i] == '\\' {
			if i++; i == len(key) {
				return path{}, fmt.Errorf("filter_ext_key %.80q ends in a backslash", key)
			}
		}
		name = append(name, key[i])
	}
	if names = append(names, string(name)); len(names) > message.MaxHeadersDepth {
		return path{}, fmt.Errorf("filter_ext_key %.80q has more than %d parts", key, message.MaxHeadersDepth)
	}
	p := path{whole: strings.Join(names, ".")}
	for _, name := range names {
		index, err := strconv.Atoi(name)
		if err != nil {
			index = -1
		}
		p.steps = append(p.steps, step{name, index})
	}
	return p, nil
}

// find returns the string at p, or "" if there is anything else or nothing. A
// header that has the dots in its own name comes before a nested value.
func (p *path) find(headers []byte) string {
	value := message.ViewHeaders(headers)
	if whole := (step{name: p.whole}).in(value); whole.Exists() || len(p.steps) == 1 {
		return whole.Str
	}
	for _, s := range p.steps {
		value = s.in(value)
	}
	return value.Str
}

// in returns what s names in an object or array. Of members with one name the
// last counts, as it does for the consumer.
func (s step) in(parent gjson.Result) (found gjson.Result) {
	if parent.Type != gjson.JSON {
		return found
	}
	array, i := parent.IsArray(), 0
	for name, value := range parent.ForEach {
		if array && i == s.index || !array && name.Str == s.name {
			found = value
		}
		i++
	}
	return found
}
