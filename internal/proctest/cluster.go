package proctest

import (
	"os"
	"path/filepath"
	"testing"

	"example.com/strand/internal/localcluster"
)

// shownLogBytes bounds what a failed test shows of each log.
const shownLogBytes = 32 << 10

// StartCluster runs a cluster until the test ends, and shows its logs if the test
// failed. It fills in config's Programs and Dir. Unless config has a Died, a
// member that exits unasked fails the test.
func StartCluster(t testing.TB, config localcluster.Config) *localcluster.Cluster {
	t.Helper()
	config.Programs, config.Dir = Programs(t), t.TempDir()
	if config.Died == nil {
		config.Died = func(err error) { t.Error(err) }
	}
	ShowLogsOnFailure(t, config.Dir)
	cluster, err := localcluster.Start(t.Context(), config)
	must(t, err)
	t.Cleanup(cluster.Close)
	return cluster
}

// ShowLogsOnFailure has a failed test show the ends of the logs in a cluster's folder.
func ShowLogsOnFailure(t testing.TB, dir string) {
	t.Cleanup(func() {
		if !t.Failed() {
			return
		}
		paths, err := filepath.Glob(filepath.Join(dir, "*"+localcluster.LogSuffix))
		must(t, err)
		for _, path := range paths {
			text, err := os.ReadFile(path)
			must(t, err)
			t.Logf("%s ends:\n%s", filepath.Base(path), text[max(0, len(text)-shownLogBytes):])
		}
	})
}
