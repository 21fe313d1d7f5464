package proctest

import (
	"os/exec"
	"regexp"
	"runtime/debug"
	"slices"
	"strings"
	"testing"
)

// DetectsRaces reports whether the tests were built with the race detector.
func DetectsRaces() bool {
	info, ok := debug.ReadBuildInfo()
	return ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
}

// RunWithoutDetector runs t's test in a build with no race detector. It is for
// a test of a stock client that has a race of its own: youzan/go-nsq's producer
// reads its routes unlocked while a failed publish removes one.
func RunWithoutDetector(t *testing.T) {
	t.Helper()
	pattern := "^" + strings.ReplaceAll(regexp.QuoteMeta(t.Name()), "/", "$/^") + "$"
	out, err := exec.Command("go", "test", "-race=false", "-count=1", "-v", "-run", pattern, ".").CombinedOutput()
	if err != nil || !strings.Contains(string(out), "--- PASS: "+t.Name()) {
		t.Errorf("without the race detector: %v\n%s", err, out)
	}
}
