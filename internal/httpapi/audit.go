package httpapi

import (
	"log/slog"
	"maps"
	"net/http"
	"slices"
	"strings"

	"example.com/strand/internal/catalog"
)

const mostAuditedBytes = catalog.MaxPatternBytes // of one parameter

// audited are the parameters that say what a change is. Any other may be a misplaced secret.
var audited = slices.Concat(strings.Fields(`vhost topic channel partition id key all dead_topic to order
	partition_num orderedmulti fsync node remove_node restore move_from move_to move_leader address loglevel
	user role configure write read max_topics max_connections`), topicSettings, slices.Sorted(maps.Keys(policyFields)))

// changes reports whether the route makes an administrative change.
func (to *route) changes() bool {
	return to.method != http.MethodGet && to.method != http.MethodHead && !to.rule.publishes
}

func (m *router) audit(r *request, outcome string) {
	var attrs []slog.Attr
	names := audited
	if r.madeTopic {
		attrs, names = append(attrs, slog.Bool("on_demand", true)), []string{"vhost", "topic"}
	}
	for _, name := range names {
		value := strings.Join(r.query[name], ",")
		switch {
		case name == "vhost" && r.session != nil && !r.has(name):
			value = string(r.vhost)
		case !r.has(name):
			continue
		case name == "user" && catalog.CheckUser(r.user()) != nil: // such as user:password
			value = "[not a name]"
		case slices.Contains([]string{"user", "configure", "write", "read"}, name):
			value = r.withPlus(name) // as the change reads it
		}
		attrs = append(attrs, slog.String(name, cut(value)))
	}
	what, attrs := r.Method+" "+cut(r.URL.Path), append(attrs, slog.String("outcome", outcome))
	if r.session == nil {
		m.access.Guard.AuditStranger(r.origin, what, attrs...)
		return
	}
	r.session.Audit(what, attrs...)
}

func cut(text string) string {
	if len(text) > mostAuditedBytes {
		return text[:mostAuditedBytes] + "..."
	}
	return text
}
