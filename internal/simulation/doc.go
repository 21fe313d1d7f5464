// Package simulation holds only tests. They run a cluster's real replicas, logs,
// catalog and planner on one goroutine, in virtual time, under faults that a
// seed picks. Raft, the sockets and the broker around the replicas are modelled, and so
// is the topic that takes dead letters. The delayed index is delaytest's, on the same disk as the log.
//
// A process's sync takes virtual time, in which it still gets messages, timers and
// requests. But its replicas take turns at the disk, and none changes its role
// during a write.
//
//	go test ./internal/simulation -run Seeds -v -seeds 100000
//	go test ./internal/simulation -run Seeds -first 4711 -seeds 1 -story
package simulation
