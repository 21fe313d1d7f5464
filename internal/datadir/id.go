package datadir

import "math/rand/v2"

// NewID returns a random id for a node, a cluster or a term. It is not zero, and
// stays exact in tools that read JSON numbers as floats.
func NewID[T ~uint64]() T { return 1 + rand.N[T](1<<53-1) }
