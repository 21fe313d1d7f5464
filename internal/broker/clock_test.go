package broker

import (
	"testing"
	"testing/synctest"
	"time"
)

func TestAPauseBetweenTheClocksDoesNotPartThem(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		origin, pause := time.Now(), time.Millisecond
		now := readClocks(origin, func() time.Time {
			time.Sleep(pause)
			pause = 0
			return time.Now()
		})
		if skew := now.Wall - origin.UnixNano() - int64(now.Mono); skew != 0 {
			t.Errorf("the clocks are %v apart", time.Duration(skew))
		}
	})
}
