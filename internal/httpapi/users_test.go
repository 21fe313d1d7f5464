package httpapi_test

import (
	"io"
	"net/http"
	"strings"
	"sync"
	"testing"

	"example.com/strand/internal/catalog"
)

func TestUsersAndVhosts(t *testing.T) {
	d := startDoors(t)
	guest, app := d.from(here), d.as("shop/a+b")
	guest.post("/user/create?user=a+b", password+"\r\n").is("")
	guest.act("/vhost/create?vhost=shop&max_topics=1", "/user/permissions/set?user=a+b&vhost=shop&configure=^t.+&write=.*")
	const permissions = `{"shop":{"configure":"^t.+","write":".*","read":""}}`
	app.get("/whoami").has("", `{"user":"a+b","role":"none","vhost":"shop","permissions":`+permissions+`}`)
	guest.get("/users").has("users", `[{"name":"a+b","role":"none","permissions":`+permissions+`}]`)
	for _, piped := range []string{password + "\n", "\uFEFF" + password + "\r\n"} {
		guest.post("/user/update?user=a+b", piped).is("")
		app.get("/whoami").ok()
	}

	app.post("/pub?topic=t1", "m").is("OK")
	app.post("/pub?topic=t2", "m").fails(409, "LIMIT_REACHED", "max_topics")
	guest.act("/vhost/update?vhost=shop&max_connections=5")
	guest.get("/vhosts").has("vhosts.1", `{"name":"shop","max_topics":1,"max_connections":5,"topics":1}`)

	for _, c := range []struct {
		path, body     string
		status         int
		code, inDetail string
	}{
		{"/user/create?user=a+b", "other", 409, "USER_EXISTS", "a+b"},
		{"/user/create?user=b", "", 400, "BAD_BODY", "password"},
		{"/user/create?user=b", "two\nlines", 400, "INVALID_REQUEST", "line break"},
		{"/user/create?user=b", strings.Repeat("x", 2000), 413, "BODY_TOO_BIG", "password"},
		{"/user/create?user=b&role=admin", "x", 400, "INVALID_ARG_ROLE", "administrator"},
		{"/user/create?user=guest", "x", 400, "INVALID_ARG_USER", "reserved"},
		{"/user/update?user=a+b", "", 400, "MISSING_ARG_ROLE", "password"},
		{"/user/update?user=a+b&role=monitor", "\n", 400, "INVALID_REQUEST", "password"},
		{"/user/delete?user=b", "", 404, "USER_NOT_FOUND", "b"},
		{"/user/permissions/set?user=a+b&reed=.", "", 400, "INVALID_REQUEST", "read"},
		{"/user/permissions/set?user=a+b&read=(", "", 400, "INVALID_REQUEST", "read"},
		{"/user/permissions/set?user=a+b&vhost=none", "", 404, "VHOST_NOT_FOUND", "none"},
		{"/vhost/create", "", 400, "MISSING_ARG_VHOST", "vhost"},
		{"/vhost/create?vhost=a:b", "", 400, "INVALID_ARG_VHOST", "':'"},
		{"/vhost/create?vhost=shop", "", 409, "VHOST_EXISTS", "max_topics 1"},
		{"/vhost/update?vhost=shop", "", 400, "MISSING_ARG_MAX_TOPICS", "max_connections"},
		{"/vhost/update?vhost=shop&max_topics=-1", "", 400, "INVALID_ARG_MAX_TOPICS", "from 0"},
		{"/vhost/delete?vhost=shop", "", 409, "VHOST_IN_USE", "deleted first"},
	} {
		guest.post(c.path, c.body).fails(c.status, c.code, c.inDetail)
	}

	// Each loss counts from the next request.
	publish := func() response { return app.post("/pub?topic=t1", "m") }
	guest.act("/user/permissions/set?user=a+b&vhost=shop&read=.")
	publish().fails(403, "FORBIDDEN", "write pattern")
	guest.act("/user/permissions/clear?user=a+b&vhost=shop", "/user/update?user=a+b&role=administrator")
	publish().is("OK")
	guest.act("/user/update?user=a+b&role=none")
	publish().fails(403, "FORBIDDEN", "no permission")
	guest.post("/user/update?user=a+b", "new").is("")
	publish().fails(401, "UNAUTHORIZED", "wrong")
	app = app.with("Authorization", "Bearer shop/a+b:new")
	app.get("/whoami").ok()
	guest.act("/user/delete?user=a+b")
	app.get("/whoami").fails(401, "UNAUTHORIZED", "wrong")
}

// slowBody runs meanwhile before it gives anything.
type slowBody struct {
	io.Reader
	meanwhile func()
}

func (b slowBody) Read(p []byte) (int, error) {
	b.meanwhile()
	return b.Reader.Read(p)
}

func TestRightsLostWhileABodyComes(t *testing.T) {
	d := startDoors(t)
	d.from(here).act("/topic/create?topic=t", "/channel/create"+onC)
	for path, body := range map[string]string{"/user/create?user=spare&role=administrator": "x", "/pub" + onT: "m", "/channel/setoffset" + onC: "end"} {
		d.user("leaver", catalog.RoleAdministrator, "", catalog.Permission{})
		dismiss := sync.OnceFunc(func() { d.commit(catalog.DeleteUser{Name: "leaver"}) })
		d.as("leaver").do(http.MethodPost, path, slowBody{strings.NewReader(body), dismiss}).fails(401, "UNAUTHORIZED", "deleted")
	}
	d.from(here).get("/users").has("users", "[]")
}

func TestAUserIsKnownEverywhereAtOnce(t *testing.T) {
	c := startCluster(t, 3)
	ports := []port{c.port, c.nodes[0].port, c.nodes[1].port, c.nodes[2].port}
	for i, at := range ports {
		at.post("/user/create?user=app", password).is("")
		for _, p := range ports {
			p.get("/users").has("users.#", "1")
		}
		ports[(i+1)%len(ports)].get("/whoami", "Authorization", "Bearer app:"+password).has("user", `"app"`)
		at.act("/user/delete?user=app")
		for _, p := range ports {
			p.get("/users").has("users", "[]")
		}
	}
	if err := c.nodes[2].node.Close(); err != nil {
		t.Fatal(err)
	}
	c.act("/vhost/create?vhost=shop")
	c.nodes[0].get("/vhosts").has("vhosts.#", "2")
}

func TestAudit(t *testing.T) {
	d := startDoors(t)
	d.user("app", catalog.RoleNone, "shop", onAll("^t"))
	for _, c := range []struct {
		caller
		path, body, want string
	}{
		{d.as("shop/app"), "/topic/create?topic=t&partition_num=2&token=hunter2", "",
			`action="POST /topic/create" by=app from=192.0.2.1:5000 vhost=shop topic=t partition_num=2 outcome=OK`},
		{d.as("shop/app"), "/topic/delete?topic=u", "", `by=app from=192.0.2.1:5000 vhost=shop topic=u outcome=FORBIDDEN`},
		{d.as("shop/app"), "/pub?topic=t2&key=hunter2", "hunter2", `action="POST /pub" by=app from=192.0.2.1:5000 on_demand=true vhost=shop topic=t2 outcome=OK`},
		{d.from(afar), "/topic/delete?topic=a%0Ab", "", `by="" from=192.0.2.1:5000 topic="a\nb" outcome=UNAUTHORIZED`},
		{d.from(here).with("Origin", "null"), "/user/delete?user=app", "", `by="" from=127.0.0.1:5000 user=app outcome=FORBIDDEN`},
		{d.from(here), "/user/create?user=b&role=monitor", "hunter2", `by=guest from=127.0.0.1:5000 vhost=/ user=b role=monitor outcome=OK`},
		{d.from(here), "/user/create?user=a+b", "hunter2", `user=a+b outcome=OK`},
		{d.from(here), "/user/permissions/set?user=a+b&read=^t.+&read=.", "", `user=a+b read=^t.+ outcome=OK`},
		{d.from(here), "/user/create?user=c&password=hunter2", "", `user=c outcome=INVALID_REQUEST`},
		{d.from(here), "/user/create?user=c:hunter2", "", `user="[not a name]" outcome=INVALID_ARG_USER`},
	} {
		c.post(c.path, c.body).lacks("hunter2")
		log := d.log.take()
		if !strings.Contains(log, " msg=audit ") || !strings.HasSuffix(log, c.want+"\n") || strings.Contains(log, "hunter2") || strings.Count(log, "\n") != 1 {
			t.Errorf("%s: got %q, want one line that ends in %s", c.path, log, c.want)
		}
	}
}
