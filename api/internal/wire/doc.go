// Package wire holds what the dialects share: reading and checking a request,
// the call that it becomes, and writing JSON, errors and event streams.
package wire
