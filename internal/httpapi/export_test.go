package httpapi

import "net/http"

// Routes returns the method and path of all that a handler serves.
func Routes(h http.Handler) (routes []string) {
	for m, ok := h.(*router); ok; m, ok = m.mux.NotFound.(*router) {
		for _, to := range m.routes {
			routes = append(routes, to.method+" "+to.path)
		}
	}
	return routes
}
