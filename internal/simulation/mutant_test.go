package simulation

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

// mutants are mistakes, each made in a copy of one file.
var mutants = []struct{ name, file, right, wrong string }{
	{
		"a commit ignores a follower", "replication/leader.go",
		"if p.awaited() {\n\t\t\tleast", "if p.awaited() && p != l.peers[0] {\n\t\t\tleast",
	},
	{
		"a follower heeds an ended epoch", "replication/follower.go",
		"return m.Epoch < f.epoch", "return false",
	},
	{
		"a follower keeps its diverged tail", "partition/follow.go",
		"case match >= j.last():", "case true:",
	},
	{
		"logs are matched without their epochs", "replication/leader.go",
		"Match(own, &m.Log)", "min(own.Last, m.Log.Last)",
	},
	{
		"an original is finished though its dead letter is not confirmed", "partition/dead.go",
		"Add(burialRetry)\n\t\treturn", "Add(burialRetry)",
	},
	{
		"the log is trimmed ahead of the delayed index", "partition/shelf.go",
		"return s.stored.Applied + 1", "return 0",
	},
	{
		"a rebuilt follower is not sent the delayed index", "partition/restock.go",
		"== nil && j.state.hasShelved()", "== nil && false",
	},
	{
		"a message from the index is ready before it is due", "partition/recall.go",
		"m.Round < ch.cursor.Round() {\n\t\tm.Due", "true {\n\t\tm.Due",
	},
}

var brokenSafety = regexp.MustCompile(`seed \d+ breaks safety: .*`)

func TestMistakesAreCaught(t *testing.T) {
	for _, m := range mutants {
		t.Run(m.name, func(t *testing.T) {
			t.Parallel()
			// One seed at a time, so that the first to fail is the lowest.
			run := exec.CommandContext(t.Context(), "go", "test", "-overlay", overlay(t, m.file, m.right, m.wrong), "-vet=off", "-ldflags=-w",
				"-run", "^TestSeeds$", "-cpu", "1", ".", "-seeds", "2000", "-only", string(safety))
			out, _ := run.CombinedOutput() // it is meant to fail
			caught := brokenSafety.Find(out)
			if caught == nil {
				t.Fatalf("no safety check caught it:\n%s", out)
			}
			t.Logf("%s", caught)
		})
	}
}

// overlay returns a file that has the go command build with right replaced by wrong.
func overlay(t *testing.T, file, right, wrong string) string {
	original, err := filepath.Abs(filepath.Join("..", file))
	must(err)
	source, err := os.ReadFile(original)
	must(err)
	if n := strings.Count(string(source), right); n != 1 {
		t.Fatalf("%s has %q %d times, not once: bring this mistake up to date", file, right, n)
	}
	dir := t.TempDir()
	patched, index := filepath.Join(dir, "patched.go"), filepath.Join(dir, "overlay.json")
	replace, err := json.Marshal(map[string]map[string]string{"Replace": {original: patched}})
	must(err)
	must(os.WriteFile(patched, []byte(strings.Replace(string(source), right, wrong, 1)), 0o600))
	must(os.WriteFile(index, replace, 0o600))
	return index
}
