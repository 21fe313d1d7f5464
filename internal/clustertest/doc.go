// Package clustertest holds the tests that need a whole cluster: faults,
// operations, and clients that live through both.
package clustertest
