package httpapi

import (
	"encoding/json"
	"log/slog"
	"net/http"
	"path"
	"strings"
)

// Settings is a program's configuration, by the keys of its config file.
type Settings interface {
	// Setting returns the value in force, or why it is not shown.
	Setting(key string) (any, error)
	SetLogLevel(text string) error
}

const logLevelKey = "log_level"

// WithSettings adds the paths that read and change settings, unless those are nil.
func WithSettings(next http.Handler, settings Settings, access Access, logger *slog.Logger) http.Handler {
	if settings == nil {
		return next
	}
	a, m := settingsAPI{settings}, newRouter(access, logger, next)
	m.get("/config/:opt", toMonitor, a.get)
	m.put("/config/:opt", toAdminister, a.put)
	m.post("/loglevel/set", toAdminister, action(a.setLogLevel))
	return m
}

type settingsAPI struct{ Settings }

// get answers with a string as it is, and anything else as JSON, as NSQ does.
func (a settingsAPI) get(r *request) (reply, error) {
	value, err := a.Setting(path.Base(r.URL.Path))
	if err != nil {
		return nil, &failure{http.StatusBadRequest, "INVALID_OPTION", err.Error()}
	}
	if s, ok := value.(string); ok {
		return text(s), nil
	}
	data, err := json.Marshal(value)
	return text(data), err
}

func (a settingsAPI) put(r *request) (reply, error) {
	if path.Base(r.URL.Path) != logLevelKey {
		return nil, &failure{http.StatusBadRequest, "INVALID_OPTION", "only " + logLevelKey + " can change without a restart"}
	}
	body, err := r.body(bodyLimit{64, "INVALID_VALUE", logLevelKey})
	if err != nil {
		return nil, err
	}
	if err := a.SetLogLevel(strings.Trim(string(body), "\" \t\r\n")); err != nil {
		return nil, &failure{http.StatusBadRequest, "INVALID_VALUE", err.Error()}
	}
	return a.get(r)
}

func (a settingsAPI) setLogLevel(r *request) error {
	level := r.required("loglevel")
	if r.err != nil {
		return r.err
	}
	if err := a.SetLogLevel(level); err != nil {
		return &failure{http.StatusBadRequest, "INVALID_ARG_LOGLEVEL", err.Error()}
	}
	return nil
}
