package httpapi_test

import (
	"cmp"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"

	"example.com/strand/internal/catalog"
	"example.com/strand/internal/httpapi"
)

// right is what a route needs, as the users who have just that and those who have all but that.
type right struct {
	allowed string
	lacking []string
	refusal string // in the detail that those get

	strangers, otherVhosts, monitors bool // whether they are let in
}

var (
	nothing    = right{allowed: "bystander", strangers: true, otherVhosts: true, monitors: true}
	discovery  = right{allowed: "bystander", strangers: true, monitors: true}
	aLogin     = right{allowed: "bystander", otherVhosts: true, monitors: true}
	theVhost   = right{allowed: "bystander", monitors: true}
	anyPattern = right{allowed: "write", lacking: []string{"bystander"}, refusal: "patterns", monitors: true}
	write      = right{allowed: "write", lacking: []string{"no-write"}, refusal: "write pattern"}
	read       = right{allowed: "read", lacking: []string{"no-read"}, refusal: "read pattern"}
	configures = right{allowed: "configure", lacking: []string{"no-configure"}, refusal: "configure pattern"}
	monitor    = right{allowed: "root", lacking: []string{"owner"}, refusal: "monitor or administrator role", monitors: true}
	root       = right{allowed: "root", lacking: []string{"owner"}, refusal: "administrator role"}

	readAndWrite     = right{allowed: "no-configure", lacking: []string{"no-read", "no-write"}, refusal: "pattern"}
	readAndConfigure = right{allowed: "no-write", lacking: []string{"no-read", "no-configure"}, refusal: "pattern"}
	readOrConfigure  = right{allowed: "read", lacking: []string{"write"}, refusal: "configure pattern"}
)

const (
	onT = "?topic=t"
	onC = "?topic=t&channel=c"
)

type routeRow struct {
	route, query, body string // a GET stands for its HEAD too
	right
	code string // of the error, if the allowed call has nothing to act on
}

// everyRoute is called in this order by those who are allowed.
var everyRoute = []routeRow{
	{route: "GET /ping", right: nothing},
	{route: "GET /lookup", query: onT + "&vhost=shop", right: discovery},
	{route: "GET /listlookup", right: discovery},
	{route: "GET /info", right: aLogin},
	{route: "GET /whoami", right: aLogin},
	{route: "GET /nodes", right: theVhost},
	{route: "GET /topics", right: theVhost},
	{route: "GET /stats", right: theVhost},
	{route: "GET /cluster/stats", right: theVhost},
	{route: "GET /channels", query: onT, right: anyPattern},
	{route: "GET /channel/policy", query: onC, right: anyPattern},
	{route: "GET /channel/filter", query: onC, right: anyPattern},

	{route: "POST /pub", query: onT, body: "m", right: write},
	{route: "POST /mpub", query: onT, body: "m", right: write},
	{route: "POST /pubtrace", query: onT + "&trace_id=1", body: "m", right: write},
	{route: "POST /pub_ext", query: onT, body: "m", right: write},

	{route: "GET /messages", query: onT, right: read},
	{route: "GET /message/get", query: onT + "&search_mode=count&search_pos=1", right: read},
	{route: "GET /trace", query: onT + "&id=1", right: read},
	{route: "GET /channel/inflight", query: onC, right: read},
	{route: "GET /channel/delayed", query: onC, right: read},
	{route: "GET /channel/held", query: onC, right: read},
	{route: "GET /channel/dead", query: onC, right: read},
	{route: "POST /channel/delayed/release", query: onC + "&all=true", right: read},
	{route: "POST /channel/delayed/drop", query: onC + "&all=true", right: read},
	{route: "POST /channel/held/retry", query: onC + "&key=k", right: read, code: "MESSAGE_NOT_FOUND"},
	{route: "POST /channel/held/skip", query: onC + "&key=k", right: read, code: "MESSAGE_NOT_FOUND"},
	{route: "POST /channel/held/deadletter", query: onC + "&key=k", right: read, code: "MESSAGE_NOT_FOUND"},
	{route: "POST /channel/dead/drop", query: onC + "&all=true", right: read},
	{route: "POST /channel/dead/resend", query: onC + "&all=true", right: readAndWrite},
	{route: "POST /channel/setoffset", query: onC, body: "end", right: read},
	{route: "POST /channel/skipdamaged", query: onC, right: read, code: "NO_DAMAGE"},
	{route: "POST /channel/empty", query: onC, right: read},
	{route: "POST /topic/empty", query: onT, right: read},
	{route: "POST /channel/skip", query: onC, right: readAndConfigure},
	{route: "POST /channel/unskip", query: onC, right: readAndConfigure},
	{route: "POST /channel/create", query: onT + "&channel=new", right: readOrConfigure},

	{route: "POST /channel/policy", query: onC + "&max_attempts=3", right: configures},
	{route: "POST /channel/filter", query: onC, body: `{"type":1,"filter_ext_key":"a","filter_data":"b"}`, right: configures},
	{route: "POST /channel/pause", query: onC, right: configures},
	{route: "POST /channel/unpause", query: onC, right: configures},
	{route: "POST /channel/setorder", query: onC + "&order=key", right: configures},
	{route: "POST /message/trace/enable", query: onT, right: configures},
	{route: "POST /message/trace/disable", query: onT, right: configures},
	{route: "POST /topic/pause", query: onT, right: configures},
	{route: "POST /topic/unpause", query: onT, right: configures},
	{route: "POST /topic/meta/update", query: onT + "&retention=1", right: configures},
	{route: "POST /topic/partition/expand", query: onT + "&partition_num=2", right: configures},
	{route: "POST /topic/tombstone", query: onT + "&node=0", right: root, code: "NODE_NOT_FOUND"},
	{route: "POST /topic/partition/move", query: onT + "&partition=0&move_from=0&move_to=0", right: root, code: "NODE_NOT_FOUND"},
	{route: "POST /topic/partition/unpin", query: onT + "&partition=0", right: root},
	{route: "POST /channel/delete", query: onC, right: configures},
	{route: "POST /topic/delete", query: onT, right: configures},
	{route: "POST /topic/create", query: "?topic=t2", right: configures},
	{route: "PUT /topic/create", query: "?topic=t3", right: configures},

	{route: "GET /cluster/members", right: monitor},
	{route: "POST /cluster/member/add", query: "?address=127.0.0.1:1", right: root},
	{route: "POST /cluster/member/remove", query: "?address=127.0.0.1:1", right: root},
	{route: "POST /cluster/node/drain", query: "?node=0", right: root, code: "NODE_NOT_FOUND"},
	{route: "POST /cluster/node/undrain", query: "?node=0", right: root, code: "NODE_NOT_FOUND"},
	{route: "POST /cluster/node/remove", query: "?node=0", right: root, code: "NODE_NOT_FOUND"},
	{route: "GET /config/:opt", right: monitor},
	{route: "PUT /config/:opt", body: "debug", right: root},
	{route: "POST /loglevel/set", query: "?loglevel=debug", right: root},
	{route: "GET /debug/pprof/*name", right: root},
	{route: "POST /debug/pprof/symbol", right: root},

	{route: "GET /users", right: monitor},
	{route: "POST /user/create", query: "?user=new", body: "secret", right: root},
	{route: "POST /user/update", query: "?user=new&role=monitor", right: root},
	{route: "POST /user/permissions/set", query: "?user=new&read=.", right: root},
	{route: "POST /user/permissions/clear", query: "?user=new", right: root},
	{route: "POST /user/delete", query: "?user=new", right: root},
	{route: "GET /vhosts", right: monitor},
	{route: "POST /vhost/create", query: "?vhost=new", right: root},
	{route: "POST /vhost/update", query: "?vhost=new&max_topics=1", right: root},
	{route: "POST /vhost/delete", query: "?vhost=new", right: root},
}

// untouched is a body that must not be read.
type untouched struct{ t *testing.T }

func (u untouched) Read([]byte) (int, error) {
	u.t.Error("the body of a refused request was read")
	return 0, io.EOF
}

func TestEveryRouteForEveryCaller(t *testing.T) {
	d := startDoors(t)
	for name, p := range map[string]catalog.Permission{
		"owner": onAll("^t"), "bystander": onAll("^other$"),
		"configure": {Configure: "^t"}, "write": {Write: "^t"}, "read": {Read: "^t"},
		"no-configure": {Write: "^t", Read: "^t"}, "no-write": {Configure: "^t", Read: "^t"}, "no-read": {Configure: "^t", Write: "^t"},
	} {
		d.user(name, catalog.RoleNone, "shop", p)
	}
	d.user("outsider", catalog.RoleNone, "/", onAll("."))
	d.user("monitor", catalog.RoleMonitor, "shop", catalog.Permission{Configure: ".", Write: "."})
	d.user("root", catalog.RoleAdministrator, "", catalog.Permission{})
	prepare := func() {
		d.as("shop/root").act("/topic/create"+onT, "/channel/create"+onC)
		d.as("shop/root").post("/pub"+onT, "ready").is("OK")
		d.as("shop/root").post("/pub"+onT+"&defer=300000", "delayed").is("OK")
	}
	state := func() string {
		stats := d.from(here).get("/stats?format=json")
		return fmt.Sprint(d.node.Broker().Catalog().Revision(), d.outside.changes, stats.at("topics.0.message_count"), stats.at("topics.0.channels"))
	}
	calls := slices.Concat(callsOf(t, d.nsqd), callsOf(t, d.lookupd))
	for _, row := range everyRoute {
		if !slices.ContainsFunc(calls, func(c routeCall) bool { return c.route == row.route }) {
			t.Errorf("no handler serves %s", row.route)
		}
	}

	prepare()
	before, wrongAnswers := state(), map[int]int{}
	for _, call := range calls {
		call.refuses(d)
		wrongAnswers[call.refusesWrongPassword(d)]++
		if after := state(); after != before {
			t.Fatalf("refused calls of %s changed\n%s\nto\n%s", call.route, before, after)
		}
	}
	if wrongAnswers[http.StatusUnauthorized] == 0 || wrongAnswers[http.StatusTooManyRequests] == 0 {
		t.Errorf("wrong passwords got the statuses %v", wrongAnswers)
	}
	for i, call := range calls {
		if i > 0 && call.handler != calls[i-1].handler {
			prepare()
		}
		call.allows(d)
	}
}

// routeCall is a row at one handler, with one method.
type routeCall struct {
	routeRow
	handler        http.Handler
	method, target string
}

// callsOf fails the test if h has a route with no row.
func callsOf(t *testing.T, h http.Handler) (calls []routeCall) {
	routes := httpapi.Routes(h)
	for _, row := range everyRoute {
		method, path, _ := strings.Cut(row.route, " ")
		target := strings.NewReplacer(":opt", "log_level", "*name", "cmdline").Replace(path) + row.query
		for _, method := range []string{method, strings.Replace(method, "GET", "HEAD", 1)} {
			if i := slices.Index(routes, method+" "+path); i >= 0 {
				routes, calls = slices.Delete(routes, i, i+1), append(calls, routeCall{row, h, method, target})
			}
		}
	}
	if len(routes) > 0 {
		t.Errorf("everyRoute has no row for %v", routes)
	}
	return calls
}

func (c routeCall) by(who caller) response {
	return who.at(c.handler).do(c.method, c.target, untouched{who.t})
}

func (c routeCall) refuses(d *doors) {
	try := func(who caller, letIn bool, status int, code, inDetail string) {
		r := c.by(who)
		if letIn {
			r.ok()
			return
		}
		if r.fails(status, code, inDetail); (status == 401) != (r.header.Get("WWW-Authenticate") != "") {
			d.t.Errorf("%s: the headers are %v", r.call, r.header)
		}
	}
	try(d.from(afar), c.strangers, 401, "UNAUTHORIZED", "log in")
	try(d.as("shop/outsider"), c.otherVhosts, 403, "FORBIDDEN", "outsider")
	try(d.as("shop/monitor"), c.monitors, 403, "FORBIDDEN", "monitor")
	for _, name := range c.lacking {
		try(d.as("shop/"+name), false, 403, "FORBIDDEN", c.refusal)
	}
	open := c.target == "/ping"
	try(d.as("shop/root").with("Sec-Fetch-Site", "cross-site"), open, 403, "FORBIDDEN", "another origin")
	try(d.from(here).with("Host", "rebound.invalid"), open, 401, "UNAUTHORIZED", "--http-host")
}

// refusesWrongPassword returns the status. The first few are checked, and then their address is barred.
func (c routeCall) refusesWrongPassword(d *doors) int {
	r := c.by(d.from("192.0.2.2:5000").with("Authorization", "Bearer shop/root:wrong"))
	switch {
	case c.target == "/ping":
		r.ok()
	case r.header.Get("Retry-After") != "":
		r.fails(429, "RATE_LIMITED", "try again")
	default:
		r.fails(401, "UNAUTHORIZED", "wrong user or password")
	}
	return r.status
}

func (c routeCall) allows(d *doors) {
	d.log.take()
	r := d.as("shop/"+c.allowed).at(c.handler).do(c.method, c.target, strings.NewReader(c.body))
	if c.code == "" {
		r.ok()
	} else {
		r.has("message", `"`+c.code+`"`)
	}
	isChange := !strings.HasPrefix(c.route, "GET") && !strings.Contains(c.route, "pub")
	if log := d.log.take(); isChange != strings.Contains(log, "outcome="+cmp.Or(c.code, "OK")) || strings.Count(log, "\n") > 1 {
		d.t.Errorf("%s: its audit is %q", r.call, log)
	}
}
