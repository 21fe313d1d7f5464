package workload

import (
	"math/rand/v2"
	"time"
)

// One message in so many gets each treatment that the load asks for.
const (
	delayOneIn   = 5
	requeueOneIn = 10
	rejectOneIn  = 25
)

// script is what is to be done to a message.
type script struct {
	delay   time.Duration // of its publish
	requeue time.Duration // of its first delivery
	reject  bool
}

// scriptOf depends on the label alone, so that every delivery of a message is treated alike.
func (c *Config) scriptOf(l label) (s script) {
	random := rand.New(rand.NewPCG(uint64(l.key), uint64(l.sequence)))
	sometimes := func(oneIn int) time.Duration {
		if len(c.Delays) == 0 || random.IntN(oneIn) != 0 {
			return 0
		}
		bound := c.Delays[random.IntN(len(c.Delays))]
		// Whole milliseconds, as the protocol has.
		return (bound - time.Duration(random.Int64N(int64(bound/2)))).Truncate(time.Millisecond)
	}
	s.delay, s.requeue = sometimes(delayOneIn), sometimes(requeueOneIn)
	s.reject = c.Rejects && random.IntN(rejectOneIn) == 0
	return s
}
