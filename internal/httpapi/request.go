package httpapi

import (
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"example.com/strand/internal/auth"
	"example.com/strand/internal/message"
)

// endpoint answers one route.
type endpoint func(*request) (reply, error)

// action is an endpoint that answers with an empty 200.
func action(do func(*request) error) endpoint {
	return func(r *request) (reply, error) { return text(""), do(r) }
}

// request reads parameters. The first bad one is kept in err, which an
// endpoint checks before it acts.
type request struct {
	*http.Request
	query url.Values
	err   error

	rule       *rule
	origin     auth.Origin
	session    *auth.Session // nil until it is admitted, and for a stranger's discovery
	vhost      message.Vhost
	everyVhost bool // its list is not confined to vhost
	madeTopic  bool // on demand, which makes a publish an administrative change
}

func newRequest(req *http.Request, rule *rule) *request {
	query, err := url.ParseQuery(req.URL.RawQuery)
	r := &request{Request: req, query: query, rule: rule, origin: originOf(req), vhost: message.DefaultVhost}
	if err != nil {
		r.fail(&failure{http.StatusBadRequest, "INVALID_REQUEST", "cannot parse the query: " + err.Error()})
	}
	return r
}

func (r *request) has(name string) bool { return r.query.Has(name) }

func (r *request) fail(err error) {
	if r.err == nil {
		r.err = err
	}
}

// refuse notes a bad parameter. want completes "name must be".
func (r *request) refuse(name, want string) {
	r.fail(&failure{
		http.StatusBadRequest, "INVALID_ARG_" + strings.ToUpper(name),
		fmt.Sprintf("%s must be %s, not %.80q", name, want, r.query.Get(name)),
	})
}

func (r *request) required(name string) string {
	if !r.has(name) {
		r.fail(&failure{http.StatusBadRequest, "MISSING_ARG_" + strings.ToUpper(name), "the query needs the parameter " + name})
	}
	return r.query.Get(name)
}

// name reads the name of a channel, or the local name of a topic.
func (r *request) name(param string) string {
	name := r.required(param)
	if err := message.CheckName(name); err != nil {
		r.fail(&failure{http.StatusBadRequest, "INVALID_ARG_" + strings.ToUpper(param), param + " " + err.Error()})
	}
	return name
}

func (r *request) boolean(name string, absent bool) bool {
	if !r.has(name) {
		return absent
	}
	value, err := strconv.ParseBool(r.query.Get(name))
	if err != nil {
		r.refuse(name, "true or false")
	}
	return value
}

func (r *request) integer(name string, absent, least, most int) int {
	if !r.has(name) {
		return absent
	}
	value, err := strconv.Atoi(r.query.Get(name))
	if err != nil || value < least || value > most {
		r.refuse(name, fmt.Sprintf("a whole number from %d to %d", least, most))
		return absent
	}
	return value
}

// count reads a number above zero, or zero if there is none.
func (r *request) count(name string) int {
	value, err := strconv.Atoi(r.query.Get(name))
	if r.has(name) && (err != nil || value < 1) {
		r.refuse(name, "a whole number above 0")
	}
	return value
}

// partition reads one of count partitions, or message.AnyPartition if none is named.
func (r *request) partition(count int) message.Partition {
	return message.Partition(r.integer("partition", int(message.AnyPartition), 0, count-1))
}
