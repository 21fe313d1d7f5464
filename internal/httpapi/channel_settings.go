package httpapi

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"example.com/strand/internal/catalog"
	"example.com/strand/internal/filter"
	"example.com/strand/internal/message"
)

// policyFields sets each field of a policy from the parameter of its name.
var policyFields = map[string]func(r *request, name string, p *catalog.Policy){
	"ttl":          func(r *request, name string, p *catalog.Policy) { p.TTL = r.wholeMillis(name) },
	"max_messages": func(r *request, name string, p *catalog.Policy) { p.MaxMessages = r.amount(name) },
	"max_bytes":    func(r *request, name string, p *catalog.Policy) { p.MaxBytes = r.amount(name) },
	"overflow":     func(r *request, name string, p *catalog.Policy) { p.Overflow = catalog.Overflow(r.query.Get(name)) },
	"max_attempts": func(r *request, name string, p *catalog.Policy) { p.MaxAttempts = int(r.amount(name)) },
	"backoff":      func(r *request, name string, p *catalog.Policy) { p.Backoff = r.wholeMillis(name) },
	"max_backoff":  func(r *request, name string, p *catalog.Policy) { p.MaxBackoff = r.wholeMillis(name) },
	"expires":      func(r *request, name string, p *catalog.Policy) { p.Expires = r.wholeMillis(name) },
	"dead_letter":  func(r *request, name string, p *catalog.Policy) { p.DeadLetter = r.query.Get(name) },
}

// wholeMillis reads a duration that an answer can show as it is.
func (r *request) wholeMillis(name string) time.Duration {
	d := r.duration(name)
	if d%time.Millisecond != 0 {
		r.refuse(name, "a whole number of milliseconds")
	}
	return d
}

// editPolicy changes the fields of p that the request names.
func (r *request) editPolicy(p *catalog.Policy) {
	for _, name := range r.policyNames() {
		policyFields[name](r, name, p)
	}
}

func (r *request) policyNames() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(policyFields)), func(name string) bool { return !r.has(name) })
}

// channel reads the name of a channel that must exist.
func (a *lookupAPI) channel(r *request) (catalog.Channel, error) {
	topic, name := a.wholeTopic(r), r.name("channel")
	if r.err != nil {
		return catalog.Channel{}, r.err
	}
	return a.cluster.Channel(topic, name)
}

func (a *lookupAPI) policy(r *request) (reply, error) {
	ch, err := a.channel(r)
	if err != nil {
		return nil, err
	}
	return objectOf(policyRowOf(ch.Policy))
}

// onlyPolicy refuses what was probably meant for the policy, and would leave it unset without a word.
func (r *request) onlyPolicy() {
	if r.ContentLength > 0 {
		r.fail(&failure{http.StatusBadRequest, "INVALID_REQUEST", "this call takes no body; a policy goes in the query, as in &max_attempts=5"})
	}
	for name := range r.query {
		if policyFields[name] == nil && !slices.Contains([]string{"vhost", "topic", "channel", "partition"}, name) {
			r.fail(&failure{http.StatusBadRequest, "INVALID_REQUEST",
				fmt.Sprintf("a policy has no %.80q, only %s", name, strings.Join(slices.Sorted(maps.Keys(policyFields)), ", "))})
		}
	}
}

func (a *lookupAPI) setPolicy(r *request) (reply, error) {
	r.onlyPolicy()
	r.editPolicy(new(catalog.Policy)) // to find the bad values
	_, err := a.onChannel(func(ctx context.Context, topic, channel string) error {
		return a.cluster.EditPolicy(ctx, topic, channel, r.editPolicy)
	})(r)
	if err != nil {
		return nil, err
	}
	return a.policy(r)
}

func (a *lookupAPI) filter(r *request) (reply, error) {
	ch, err := a.channel(r)
	if err != nil {
		return nil, err
	}
	row := struct {
		Filter json.RawMessage `json:"filter"`
		Fixed  bool            `json:"fixed"`
	}{Fixed: ch.FixedFilter}
	if ch.Filter != "" {
		row.Filter = json.RawMessage(ch.Filter)
	}
	return objectOf(row)
}

func (a *lookupAPI) setFilter(r *request) (reply, error) {
	body, err := r.body(bodyLimit{filter.MaxBytes, "BODY_TOO_BIG", "a filter"})
	if err != nil {
		return nil, err
	}
	var f *filter.Filter
	if text := trimText(body); text != "" {
		if f, err = filter.Parse([]byte(text)); err != nil {
			return nil, err
		}
	}
	_, err = a.onChannel(func(ctx context.Context, topic, channel string) error {
		return a.cluster.FixFilter(ctx, topic, channel, f.String())
	})(r)
	if err != nil {
		return nil, err
	}
	return a.filter(r)
}

// trimText takes from a body what an editor may have put around it.
func trimText(body []byte) string {
	return strings.TrimSpace(strings.TrimPrefix(string(body), "\uFEFF"))
}

func (a *lookupAPI) setOffset(r *request) error {
	topic, number := a.somePartitions(r)
	channel := r.name("channel")
	body, err := r.body(bodyLimit{256, "BODY_TOO_BIG", "an offset"})
	text := trimText(body)
	if text == "" && err == nil {
		text = r.required("to")
	} else if r.has("to") {
		r.refuse("to", "left out when there is a body")
	}
	if r.fail(err); r.err != nil {
		return r.err
	}
	to, err := message.ParseStart(strings.Replace(text, " ", "+", 1)) // an unescaped + arrives as a space
	if err != nil {
		return err
	}
	return a.cluster.Seek(r.Context(), topic, channel, number, to)
}

func (a *lookupAPI) setTraced(traced bool) endpoint {
	return action(func(r *request) error {
		cmd := catalog.SetTraced{Topic: a.wholeTopic(r), Traced: traced}
		if r.query.Get("channel") != "" {
			cmd.Channel = r.name("channel")
		}
		if r.err != nil {
			return r.err
		}
		return a.cluster.Change(r.Context(), cmd.Topic, cmd)
	})
}
