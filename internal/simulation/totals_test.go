package simulation

// happening is something that a set of runs must include, or it tests too little.
type happening string

var happenings []happening

func expect(name happening) happening {
	happenings = append(happenings, name)
	return name
}

var (
	confirms        = expect("publishes confirmed")
	duplicates      = expect("retries answered with their first position")
	doubts          = expect("publishes left in doubt")
	reroutes        = expect("publishes routed afresh after growth")
	deliveries      = expect("messages delivered")
	staleHandouts   = expect("messages delivered by a deposed leader")
	keysMoved       = expect("keys moved on")
	keysCrossed     = expect("keys moved on in a new partition")
	requeues        = expect("messages requeued")
	timeouts        = expect("messages timed out")
	tagged          = expect("messages delivered by tag")
	shelvings       = expect("messages moved to the delayed index")
	outlived        = expect("sightings of a message that only the index has")
	floods          = expect("floods of delayed messages")
	restocks        = expect("pages of an index sent to a rebuilt replica")
	rejections      = expect("dead letters of rejected messages")
	exhausted       = expect("dead letters at an attempt limit")
	expiries        = expect("dead letters of expired messages")
	overflows       = expect("dead letters at a length limit")
	condemned       = expect("dead letters by an operator")
	lettersInDoubt  = expect("dead letters stored and not confirmed")
	lettersRepeated = expect("dead letters stored again after their leader died")
	orders          = expect("operators' actions confirmed")
	elections       = expect("elections")
	rewinds         = expect("elections of an eligible member")
	removals        = expect("replicas dropped from an in-sync set")
	truncations     = expect("diverged tails cut")
	rebuilds        = expect("replicas rebuilt")
	rolls           = expect("segments started")
	deletions       = expect("segments deleted")
	burials         = expect("replicas deleted on a tombstone")
	moves           = expect("replicas moved")
	growths         = expect("topics grown")
	stops           = expect("graceful stops")
	kills           = expect("processes killed")
	powerCuts       = expect("power cuts")
	blackouts       = expect("power cuts of all nodes")
	deathsMidWrite  = expect("deaths in the midst of a write or sync")
	failedSyncs     = expect("failed syncs")
	fullDisks       = expect("writes that found the disk full")
	stuckDisks      = expect("syncs that hung")
	emptied         = expect("replicas emptied")
	cutShort        = expect("replicas cut short")
	flipped         = expect("bits flipped")
	indexLost       = expect("indexes deleted")
	indexFlipped    = expect("indexes damaged")
	indexStale      = expect("indexes put back to an old copy")
	pauses          = expect("pauses")
	brokenLinks     = expect("links broken")
	lostMessages    = expect("replication messages lost")
	lateProposals   = expect("proposals applied after their proposer died")
)

// unprovable is too rare to expect.
const unprovable happening = "runs cut off, as a replica that was cut short was elected with every other member away"

type totals map[happening]int
