package peer

import "sync"

// Large payloads come in multiples of payloadStep, so that one can serve again
// for another. A follower's would otherwise be most of its garbage.
const payloadStep = 32 << 10

var payloads [64]sync.Pool // of *[]byte, by steps

func newPayload(size int) []byte {
	steps := (size + payloadStep - 1) / payloadStep
	if steps < 2 || steps >= len(payloads) {
		return make([]byte, size)
	}
	if b, ok := payloads[steps].Get().(*[]byte); ok {
		return (*b)[:size]
	}
	return make([]byte, size, steps*payloadStep)
}

// Recycle takes back a received payload to which nothing refers any more.
func Recycle(payload []byte) {
	if steps := cap(payload) / payloadStep; steps >= 2 && steps < len(payloads) {
		kept := payload // so that only these go to the heap
		payloads[steps].Put(&kept)
	}
}
