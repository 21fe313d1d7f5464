package admin

import "example.com/strand/internal/catalog"

// Verb is a kind of task. Each partition's leader is given an A, and yields an R.
type Verb[A, R any] struct {
	Name string
	// Join adds one result to the sum of others, which starts as zero: first on each
	// node, which so bounds its answer, and then where the task began.
	Join func(args A, sum, part R) R
}

// None stands for no arguments, or no result.
type None struct{}

func deed[A any](name string) Verb[A, None] {
	return Verb[A, None]{name, func(A, None, None) None { return None{} }}
}

// The verbs that concern whole topics and channels.
var (
	Settle       = deed[None]("settle") // brings the topic in line with the catalog, as each of the others does first
	Empty        = deed[None]("empty")
	EmptyChannel = deed[catalog.ChannelID]("empty_channel")
	// SkipDamaged yields whether there was damage.
	SkipDamaged = Verb[catalog.ChannelID, bool]{"skip_damaged", func(_ catalog.ChannelID, a, b bool) bool { return a || b }}
)
