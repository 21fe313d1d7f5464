package auth

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"example.com/strand/internal/catalog"
)

const (
	longestTTL       = 24 * time.Hour
	maxIdentityBytes = 1024
)

// grant is what an auth server allows a client, until it must be asked again.
type grant struct {
	identityURL string
	expires     time.Time
	rules       []rule
}

type rule struct {
	topic              catalog.Pattern
	channels           []catalog.Pattern
	publish, subscribe bool
}

func (g *grant) allows(n Need) bool {
	return n.Act == Discover || slices.ContainsFunc(g.rules, func(r rule) bool { return r.allows(n) })
}

// allows follows NSQ: a publish has the channel "", and whoever may use a topic makes it.
func (r rule) allows(n Need) bool {
	has := func(channel string) bool {
		return slices.ContainsFunc(r.channels, func(p catalog.Pattern) bool { return p.Matches(channel) })
	}
	switch {
	case !r.topic.Matches(n.Topic):
		return false
	case n.Act == Publish:
		return r.publish && has("")
	case n.Act == Consume:
		return r.subscribe && has(n.Channel)
	}
	return r.publish && has("") || r.subscribe && len(r.channels) > 0
}

type authorization struct {
	Topic       string   `json:"topic"`
	Channels    []string `json:"channels"`
	Permissions []string `json:"permissions"`
}

// readAnswer reads an auth server's answer to secret. Its errors quote nothing, as the server may echo the secret.
func readAnswer(body []byte, secret Secret, now time.Time) (identity, error) {
	var answer struct {
		TTL            int64           `json:"ttl"`
		Identity       string          `json:"identity"`
		IdentityURL    string          `json:"identity_url"`
		Authorizations []authorization `json:"authorizations"`
	}
	switch {
	case json.Unmarshal(body, &answer) != nil:
		return identity{}, errors.New("its answer is not a JSON object with ttl, identity and authorizations")
	case answer.TTL <= 0:
		return identity{}, errors.New("its answer needs a ttl above 0")
	case max(len(answer.Identity), len(answer.IdentityURL)) > maxIdentityBytes:
		return identity{}, fmt.Errorf("its identity or identity_url has over %d bytes", maxIdentityBytes)
	case len(answer.Authorizations) == 0:
		return identity{}, errNoGrant
	}
	g := &grant{identityURL: secret.hideEcho(answer.IdentityURL), expires: now.Add(time.Duration(min(answer.TTL, int64(longestTTL/time.Second))) * time.Second)}
	for i, a := range answer.Authorizations {
		r, err := a.compile()
		if err != nil {
			return identity{}, fmt.Errorf("its authorization %d %w", i+1, err)
		}
		g.rules = append(g.rules, r)
	}
	return identity{kind: external, name: secret.hideEcho(answer.Identity), grant: g}, nil
}

func (a authorization) compile() (r rule, err error) {
	if slices.ContainsFunc(a.Permissions, func(p string) bool { return p != "publish" && p != "subscribe" }) {
		return r, errors.New("has a permission other than publish and subscribe")
	}
	r.publish, r.subscribe = slices.Contains(a.Permissions, "publish"), slices.Contains(a.Permissions, "subscribe")
	r.topic, err = catalog.CompilePattern(a.Topic)
	for _, text := range a.Channels {
		channel, bad := catalog.CompilePattern(text)
		r.channels, err = append(r.channels, channel), cmp.Or(err, bad)
	}
	if err != nil {
		return r, fmt.Errorf("has a pattern that is no regular expression, repeats too much or has over %d bytes", catalog.MaxPatternBytes)
	}
	return r, nil
}
