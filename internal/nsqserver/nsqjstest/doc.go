// Package nsqjstest runs nsqjs, the Node.js client, against an nsqd process.
package nsqjstest
