// Package events is respool's vocabulary: requests, items, raw deltas, events
// and the messages between roles, with their stored and wire encodings.
//
// It does no I/O and imports no other package of the project. Every binary
// encoding starts with a version byte, and a decoder refuses a version that it
// does not know.
package events
