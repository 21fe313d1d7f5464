// Package proctest runs nsqd, alone or in a cluster, as real processes, for
// tests. A package that uses it needs:
//
//	func TestMain(m *testing.M) { proctest.Main(m) }
package proctest

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"

	"example.com/strand/internal/localcluster"
)

// These are set by Main. Each returns its program's path.
var buildNSQD, buildLookupd func() (string, error)

// Main runs the tests, and removes the programs afterwards. Each is built once,
// when a test first needs it, and both into one folder.
func Main(m *testing.M) {
	var dir string
	makeDir := sync.OnceValue(func() (err error) {
		dir, err = os.MkdirTemp("", "proctest")
		return err
	})
	builder := func(name string) func() (string, error) {
		return sync.OnceValues(func() (string, error) {
			if err := makeDir(); err != nil {
				return "", err
			}
			program := filepath.Join(dir, name)
			if out, err := exec.Command("go", "build", "-buildvcs=false", "-o", program, "example.com/strand/"+name).CombinedOutput(); err != nil {
				return "", fmt.Errorf("building %s: %w\n%s", name, err, out)
			}
			return program, nil
		})
	}
	buildNSQD, buildLookupd = builder("nsqd"), builder("nsqlookupd")
	m.Run()
	_ = os.RemoveAll(dir) // a leftover is no reason to fail the tests
}

// Program returns the path of nsqd.
func Program(t testing.TB) string {
	t.Helper()
	return built(t, buildNSQD)
}

// Programs returns the paths of nsqd and nsqlookupd.
func Programs(t testing.TB) localcluster.Programs {
	t.Helper()
	return localcluster.Programs{NSQD: Program(t), Lookupd: built(t, buildLookupd)}
}

func built(t testing.TB, build func() (string, error)) string {
	t.Helper()
	if build == nil {
		t.Fatal("TestMain must call proctest.Main")
	}
	program, err := build()
	must(t, err)
	return program
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
