// Package proctest runs nsqd as a real process, for tests. A package that uses
// it needs:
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
)

// build is set by Main. It returns the program's path.
var build func() (string, error)

// Main runs the tests, and removes the program afterwards. nsqd is built once,
// when a test first needs it.
func Main(m *testing.M) {
	var dir string
	build = sync.OnceValues(func() (program string, err error) {
		if dir, err = os.MkdirTemp("", "proctest"); err != nil {
			return "", err
		}
		program = filepath.Join(dir, "nsqd")
		if out, err := exec.Command("go", "build", "-buildvcs=false", "-o", program, "example.com/strand/nsqd").CombinedOutput(); err != nil {
			return "", fmt.Errorf("%w\n%s", err, out)
		}
		return program, nil
	})
	m.Run()
	_ = os.RemoveAll(dir) // a leftover is no reason to fail the tests
}

// Program returns the path of nsqd.
func Program(t testing.TB) string {
	t.Helper()
	if build == nil {
		t.Fatal("TestMain must call proctest.Main")
	}
	program, err := build()
	if err != nil {
		t.Fatalf("building nsqd: %v", err)
	}
	return program
}
