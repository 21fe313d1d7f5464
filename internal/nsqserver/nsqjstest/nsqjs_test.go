package nsqjstest

import (
	"cmp"
	"context"
	_ "embed"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"example.com/strand/internal/proctest"
)

//go:embed testdata/flows.js
var flows string

func TestMain(m *testing.M) { proctest.Main(m) }

// modules returns the folder that holds nsqjs.
func modules(t *testing.T) string {
	dir, absErr := filepath.Abs("../../../bin/tools/node_modules")
	_, nodeErr := exec.LookPath("node")
	_, packageErr := os.Stat(filepath.Join(dir, "nsqjs", "package.json"))
	if err := cmp.Or(absErr, nodeErr, packageErr); err != nil {
		giveUp := t.Skipf
		if os.Getenv("CI") != "" {
			giveUp = t.Fatalf
		}
		giveUp("this test needs Node.js 18 or later, and nsqjs as .ci/run installs it: %v", err)
	}
	return dir
}

func TestNSQJSPublishesAndConsumes(t *testing.T) {
	dir := modules(t)
	nsqd := proctest.Start(t, t.TempDir(), "--broadcast-address", "127.0.0.1")
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	node := exec.CommandContext(ctx, "node", "-e", flows, nsqd.TCPAddress, nsqd.HTTPAddress)
	node.Env, node.Stderr = append(os.Environ(), "NODE_PATH="+dir), t.Output()
	out, err := node.Output()

	var want []string
	for _, topic := range []string{"direct", "lookup"} {
		for _, delivery := range []string{"één 1", "two 1", `{"n":3} 1`, "again 1", "again 2", "later 1"} {
			want = append(want, topic+" "+delivery+"\n")
		}
	}
	slices.Sort(want)
	if got := slices.Sorted(strings.Lines(string(out))); err != nil || !slices.Equal(got, want) {
		t.Fatalf("got %q, %v; want %q", got, err, want)
	}
}
