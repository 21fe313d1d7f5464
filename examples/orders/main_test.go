package main

import (
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"example.com/strand/clients/nsqtest"
)

func orders(t *testing.T, stdin io.Reader, wantStatus int, wantText string, args ...string) string {
	t.Helper()
	var stdout, stderr strings.Builder
	status := run(t.Context(), args, stdin, &stdout, &stderr)
	if output := stdout.String() + stderr.String(); status != wantStatus || !strings.Contains(output, wantText) {
		t.Errorf("%v: exit status %d, want %d with %q in:\n%s", args, status, wantStatus, wantText, output)
	}
	return stdout.String()
}

func TestRunsOneAfterAnother(t *testing.T) {
	t.Parallel()
	lookup := "--lookup=" + nsqtest.Start(t).HTTPAddress
	orders(t, nil, 0, "finished=60 ", lookup, "--fail=0.3")
	orders(t, strings.NewReader(""), 0, "finished=0 ", lookup, "-")
	orders(t, strings.NewReader(`{"order_id":1}`+"\noops"), 1, "line 2: not a JSON object", lookup, "-")

	huge := filepath.Join(t.TempDir(), "huge.jsonl")
	if err := os.WriteFile(huge, []byte(string(sample)+`{"order_id":1,"x":"`+strings.Repeat("x", 2<<20)+`"}`), 0o600); err != nil {
		t.Fatal(err)
	}
	orders(t, nil, 1, "line 61: publish: refused", lookup, huge)
	orders(t, nil, 0, "finished=60 ", lookup)
}

func TestMistakesAreExplained(t *testing.T) {
	t.Parallel()
	s := httptest.NewServer(http.NotFoundHandler())
	defer s.Close()
	lookup := "--lookup=" + s.URL
	orders(t, nil, 1, "make run", lookup, "--patience=50ms")
	orders(t, nil, 1, "no such file", lookup, filepath.Join(t.TempDir(), "missing"))
	orders(t, nil, 2, "--fail must", lookup, "--fail=1")
	orders(t, nil, 2, "--generate must", lookup, "--generate=0")
	orders(t, nil, 2, "not defined", lookup, "--nope")
}
