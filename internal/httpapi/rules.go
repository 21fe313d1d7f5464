package httpapi

import (
	"cmp"
	"net/http"
	"slices"

	"example.com/strand/internal/auth"
	"example.com/strand/internal/catalog"
	"example.com/strand/internal/message"
)

// rule says who may call a route. It is applied before the body is read, and after.
type rule struct {
	check func(*request) error

	open      bool // it looks at no credentials
	strangers bool // a caller with no credentials needs only the guard's leave to discover
	costly    bool // even as a GET, a browser must say whose request it is
	publishes bool // which is no administrative change
}

func pass(*request) error { return nil }

// The rules that need no catalog.
var (
	toAnyone    = rule{check: pass, open: true}
	toDiscovery = rule{check: inVhost(auth.Discover), strangers: true}
	toUseVhost  = rule{check: inVhost(auth.Discover)}
	toAnyLogin  = rule{check: pass}
	toMonitor   = rule{check: inVhost(auth.Monitor)}
	// toList leaves it to the endpoint to drop the topics that the caller may not see.
	toList       = rule{check: inVhost(auth.Inspect)}
	toSearch     = rule{check: inVhost(auth.Inspect), costly: true}
	toAdminister = rule{check: inVhost(auth.Administer), costly: true}

	toPublish   = rule{check: onTopic(auth.Publish), publishes: true}
	toInspect   = rule{check: onTopic(auth.Inspect)}
	toRead      = rule{check: onTopic(auth.Read), costly: true}
	toHandle    = rule{check: onTopic(auth.Handle)}
	toConfigure = rule{check: onTopic(auth.Configure)}
)

func inVhost(act auth.Act) func(*request) error {
	return func(r *request) error { return r.may(act, "") }
}

func onTopic(act auth.Act) func(*request) error {
	return func(r *request) error {
		topic := r.name("topic")
		if r.err != nil {
			return r.err
		}
		return r.may(act, topic)
	}
}

// onOptional checks the topic that param names, if it is given.
func onOptional(param string, act auth.Act) func(*request) error {
	return func(r *request) error {
		if !r.has(param) {
			return nil
		}
		topic := r.name(param)
		if r.err != nil {
			return r.err
		}
		return r.may(act, topic)
	}
}

// and returns the rule with one more check.
func (base rule) and(check func(*request) error) rule {
	first := base.check
	base.check = func(r *request) error {
		if err := first(r); err != nil {
			return err
		}
		return check(r)
	}
	return base
}

// mayDeadLetter checks a policy's target, which takes messages from one topic to another, and is made on demand.
func (a *lookupAPI) mayDeadLetter(r *request) error {
	target := r.query.Get("dead_letter")
	if message.CheckName(target) != nil {
		return nil // that is none, or one that the policy will refuse
	}
	err := cmp.Or(r.may(auth.Read, r.name("topic")), r.may(auth.Publish, target))
	if err == nil && a.cluster.Catalog().Topic(r.vhost.Topic(target)) == nil {
		err = r.may(auth.Create, target)
	}
	return err
}

// mayCreateChannel also lets a consumer make the channel that subscribing would.
func (a *lookupAPI) mayCreateChannel(r *request) error {
	err := toConfigure.check(r)
	if err == nil {
		return a.mayDeadLetter(r)
	}
	t := a.cluster.Catalog().Topic(r.topic("topic"))
	if r.err == nil && len(r.policyNames()) == 0 && (t == nil || !t.NoAutoChannels) && r.may(auth.Consume, r.name("topic")) == nil {
		return nil
	}
	return err
}

// authorize gives r its session and vhost, if the rule lets it in.
func (a *Access) authorize(r *request) error {
	if r.rule.open {
		return r.err
	}
	if err := a.screen(r.Request); err != nil {
		return err
	}
	if r.rule.costly && maybeCrossSite(r.Request) {
		return &failure{http.StatusForbidden, "FORBIDDEN",
			"a browser does not tell this address which origin a request is from; use HTTPS, localhost, or a tool such as curl"}
	}
	secret, err := secretOf(r.Request)
	if err != nil {
		return err
	}
	if secret == "" && r.rule.strangers {
		return a.authorizeStranger(r)
	}
	session, err := a.Guard.Login(r.Context(), r.origin, secret)
	// By the name and not by the secret, as any page can send guest's password.
	if err == nil && slices.Contains([]string{catalog.Guest, catalog.Anonymous}, session.Name()) {
		err = a.checkHost(r.Request)
	}
	if err != nil {
		return err
	}
	if r.session = session; r.readVhost(session.Vhost()) != nil {
		return r.err
	}
	return r.rule.check(r)
}

// authorizeStranger serves the stock clients that look a topic up with no credentials, and log in only at its nodes.
func (a *Access) authorizeStranger(r *request) error {
	if err := cmp.Or(a.Guard.MayDiscover(r.origin), a.checkHost(r.Request)); err != nil {
		return err
	}
	r.session, _ = a.Guard.Login(r.Context(), r.origin, "") // with none it sees the least
	return r.readVhost(message.DefaultVhost)
}
