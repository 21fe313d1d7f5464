package httpapi

import (
	"net/http"
	"strings"

	"example.com/strand/internal/auth"
	"example.com/strand/internal/catalog"
	"example.com/strand/internal/message"
)

// readVhost sets the vhost in which the request's names are read.
func (r *request) readVhost(login message.Vhost) error {
	if r.vhost = login; r.has("vhost") {
		r.vhost = message.Vhost(r.query.Get("vhost"))
	}
	if err := message.CheckVhost(r.vhost); err != nil {
		r.fail(&failure{http.StatusBadRequest, "INVALID_ARG_VHOST", "vhost " + err.Error()})
	}
	return r.err
}

// topic reads a topic's local name, and returns its full one.
func (r *request) topic(param string) string { return r.vhost.Topic(r.name(param)) }

// may asks about a local name in the request's vhost.
func (r *request) may(act auth.Act, topic string) error {
	need := auth.Need{Act: act, Vhost: r.vhost, Topic: topic}
	if act == auth.Consume {
		need.Channel = r.query.Get("channel")
	}
	return r.session.May(need)
}

func (r *request) monitors() bool { return r.may(auth.Monitor, "") == nil }

// widen has a list span every vhost, if the caller may see them all and has named none.
func (r *request) widen() {
	r.everyVhost = r.vhost == message.DefaultVhost && !r.has("vhost") && r.monitors()
}

// sees reports whether an answer may include what act shows of the topic with a full name.
func (r *request) sees(act auth.Act, topic string) bool {
	vhost, local := message.SplitTopic(topic)
	return r.session != nil && (r.everyVhost || vhost == r.vhost) && r.session.May(auth.Need{Act: act, Vhost: vhost, Topic: local}) == nil
}

// visible returns those of the topics that the caller may list.
func (r *request) visible(topics []*catalog.Topic) (some []*catalog.Topic) {
	for _, t := range topics {
		if r.sees(auth.Inspect, t.Name) {
			some = append(some, t)
		}
	}
	return some
}

// localize makes local the full names of a vhost's topics in a text from below the door.
func localize(vhost message.Vhost, text string) string {
	if vhost == message.DefaultVhost {
		return text
	}
	prefix := vhost.Topic("")
	return strings.NewReplacer(" "+prefix, " ", `"`+prefix, `"`).Replace(" " + text)[1:]
}
