package clustertest

import (
	"crypto/rand"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"example.com/strand/internal/loopback"
	"example.com/strand/internal/proctest"
)

func secretFlag(t *testing.T, secret string) string {
	path := filepath.Join(t.TempDir(), "cluster.secret")
	must(t, os.WriteFile(path, []byte(secret), 0o600))
	return "--cluster-secret-file=" + path
}

func TestClusterWithASecret(t *testing.T) {
	secret := rand.Text() + rand.Text()
	r := startRig(t, setup{
		lookupds:     3,
		lookupdFlags: []string{"--log-level=debug", secretFlag(t, secret+"\n")},
		nodeFlags:    []string{"--log-level=debug", secretFlag(t, "\ufeff"+secret+"\r\n")},
	})
	l := r.startLoad()
	leader, _ := r.roles()
	leader.Kill()
	r.awaitSuccessor(leader)
	l.flows()
	r.recover()
	for _, m := range r.Lookupds() { // one of them leads
		r.restart(m)
	}

	// At a lookupd's door and at a node's, each side of each mistake says what it is.
	doors, strangers := []*member{r.Lookupds()[0], leader}, map[string]*proctest.Process{}
	for want, flag := range map[string]string{"different secrets": secretFlag(t, secret+"x"), "the caller has no secret": "--cluster-secret-file="} {
		strangers[want] = proctest.Launch(t, t.TempDir(), flag, "--lookupd-tcp-address", doors[0].TCPAddress, "--lookupd-tcp-address", doors[1].TCPAddress)
	}
	for want, stranger := range strangers {
		eventually(t, "a stranger to log "+want, func() bool { return strings.Count(stranger.Stderr(), want) >= len(doors) })
		for _, m := range doors {
			r.awaitLogged(m, want)
		}
		stranger.Kill()
	}

	for _, m := range r.Members() {
		shown := r.logOf(m)
		for _, path := range []string{"/stats", "/cluster/stats", "/config/cluster_secret_file", "/debug/pprof/cmdline"} {
			body, _ := loopback.Call(t.Context(), http.MethodGet, m.HTTPAddress, path) // a lookupd lacks some
			shown += string(body)
		}
		if strings.Contains(shown, secret) || !strings.Contains(shown, "cluster.secret") {
			t.Errorf("%s shows the secret, or not even its file", m)
		}
	}
	r.verify()
}
