package daemon

import (
	"net"
	"testing"
)

func TestDefaultBroadcast(t *testing.T) {
	for listening, want := range map[string]string{"127.0.0.1": "127.0.0.1", "::1": "::1", "0.0.0.0": "name", "::": "name"} {
		if got := defaultBroadcast(net.ParseIP(listening), "name"); got != want {
			t.Errorf("on %s: got %s, want %s", listening, got, want)
		}
	}
}
