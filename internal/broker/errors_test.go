package broker

import "testing"

func TestALeadersFailureSaysOnceThatItIsInDoubt(t *testing.T) {
	const want = "publish may or may not be stored: disk"
	for _, text := range []string{"disk", want} {
		if got := (remoteError{ErrInDoubt, text}).Error(); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
