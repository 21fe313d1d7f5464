package httpapi

import (
	"log/slog"
	"net/http"

	"github.com/julienschmidt/httprouter"
)

// router puts every route behind its rule.
type router struct {
	mux    *httprouter.Router
	access Access
	logger *slog.Logger
	routes []route
}

type route struct {
	method, path string
	rule         rule
	endpoint     endpoint
}

func newRouter(access Access, logger *slog.Logger, otherwise http.Handler) *router {
	mux := httprouter.New()
	mux.NotFound = otherwise
	mux.MethodNotAllowed = refuseAll(http.StatusMethodNotAllowed, "METHOD_NOT_ALLOWED", "the Allow header lists this path's methods")
	return &router{mux: mux, access: access, logger: logger}
}

func refuseAll(status int, code, detail string) http.HandlerFunc {
	return (&failure{status, code, detail}).write
}

func (m *router) get(path string, rule rule, e endpoint) {
	m.add(route{http.MethodGet, path, rule, e})
	m.add(route{http.MethodHead, path, rule, e})
}

func (m *router) post(path string, rule rule, e endpoint) {
	m.add(route{http.MethodPost, path, rule, e})
}

func (m *router) put(path string, rule rule, e endpoint) { m.add(route{http.MethodPut, path, rule, e}) }

func (m *router) add(to route) {
	if to.rule.check == nil {
		panic("httpapi: " + to.path + " has no rule")
	}
	m.routes = append(m.routes, to)
	m.mux.Handle(to.method, to.path, func(w http.ResponseWriter, req *http.Request, _ httprouter.Params) { m.serve(&to, w, req) })
}

func (m *router) ServeHTTP(w http.ResponseWriter, req *http.Request) {
	forbidSniffing(w) // for the answers that the mux and pprof write
	m.mux.ServeHTTP(w, req)
}

func (m *router) serve(to *route, w http.ResponseWriter, req *http.Request) {
	r := newRequest(req, &to.rule)
	var answer reply
	err := m.access.authorize(r)
	if err == nil && r.session != nil {
		err = seat(req)
	}
	if err == nil {
		answer, err = to.endpoint(r)
	} else if req.ContentLength != 0 {
		w.Header().Set("Connection", "close") // or the server would read the body before it answered
	}
	outcome := "OK"
	if err != nil {
		answer, outcome = refusalOf(err, r.vhost)
	}
	if outcome == codeInternal && req.Context().Err() == nil {
		m.logger.Error("an HTTP request failed", "path", req.URL.Path, "error", err)
	}
	if to.changes() || r.madeTopic {
		m.audit(r, outcome)
	}
	answer.write(w, req)
}
