package httpapi

import (
	"fmt"
	"net/http"
	"testing"

	"example.com/strand/internal/broker"
)

func TestPassingTroubleIsUnavailable(t *testing.T) {
	for err, want := range map[error]string{
		broker.ErrNotWritable: "E_FAILED_ON_NOT_WRITABLE: partition takes no publishes just now: why",
		broker.ErrNotLeader:   "E_FAILED_ON_NOT_LEADER: this node does not lead the partition: why",
		broker.ErrInDoubt:     "E_PUB_FAILED: publish may or may not be stored: why",
	} {
		if f := failureOf(fmt.Errorf("%w: why", err)); f.status != http.StatusServiceUnavailable || f.Error() != want {
			t.Errorf("got %d %v, want 503 %s", f.status, f, want)
		}
	}
}
