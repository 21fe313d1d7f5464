package broker_test

import (
	"sync"
	"testing"
	"time"
)

func TestEphemeralChannelGoesOnceTheControllersAreBack(t *testing.T) {
	const name = "look#ephemeral"
	relayed(t, func(t *testing.T, c *cluster, far *member) {
		clients := []*client{far.subscribe(name, 0), far.subscribe(name, 0), far.subscribe(name, 0)}
		c.away.Store(true)
		began := time.Now()
		var leaving sync.WaitGroup
		for _, s := range clients {
			leaving.Go(s.Close)
		}
		if leaving.Wait(); time.Since(began) > 2*time.Second {
			t.Errorf("leaving took %v of simulated time", time.Since(began))
		}
		time.Sleep(time.Minute)
		c.away.Store(false)
		time.Sleep(5 * time.Second)
		if _, exists := c.state.Topic(topic).Channel(name); exists {
			t.Error("the channel is still there")
		}
	})
}
