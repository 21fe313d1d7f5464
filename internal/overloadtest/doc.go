// Package overloadtest holds the test of a real nsqd among thousands of clients that stall.
package overloadtest
