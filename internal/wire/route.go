package wire

// RouteID changes whenever keys could map to other partitions:
//
//	u48 topic id | u16 partition count
//
// A batch sent under another topic id is refused with E_TOPIC_NOT_EXIST. One
// sent under an older count gets its receipt if it was stored, and otherwise
// E_STALE_ROUTE.
type RouteID uint64

const partitionBits = 16

// NewRouteID returns the id of a topic's route while it has so many partitions.
func NewRouteID(topic uint64, partitions int) RouteID {
	return RouteID(topic)<<partitionBits | RouteID(partitions)
}

// Topic returns the topic's id, which differs once it is deleted and made again.
func (id RouteID) Topic() uint64 { return uint64(id >> partitionBits) }

// Partitions returns the partition count.
func (id RouteID) Partitions() int { return int(id & (1<<partitionBits - 1)) }

// Route says where a topic's partitions are. Nodes are named by TCP address,
// and "" is the node that sent the route.
type Route struct {
	Topic    string   `json:"topic"`
	ID       RouteID  `json:"id"`
	Revision uint64   `json:"revision"` // a later route has a greater one
	Ordered  bool     `json:"ordered"`
	Extended bool     `json:"extended"`
	Leaders  []string `json:"leaders"`          // by partition; during an election, the last leader
	Nodes    []string `json:"nodes,omitempty"`  // every live node
	Closed   []int    `json:"closed,omitempty"` // partitions that take no publishes just now
	// Unshared says that a full channel makes dead letters of all that it refuses,
	// so a batch should hold one caller's messages alone.
	Unshared bool `json:"unshared,omitempty"`
}
