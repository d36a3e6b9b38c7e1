// Package memory keeps the API's requests within a budget of bytes.
//
// A request passes through three stages, and each has a pool of its own: its body is uploaded,
// it is worked on, and its reply is sent. A request that has memory of one stage waits only for
// that stage or a later one, so the pools cannot deadlock. No client sets the pace of the work.
package memory

import (
	"net/http"

	"respool/events"
	"respool/internal/budget"
)

// DefaultBudget is the budget of an API that is given none, in bytes.
const DefaultBudget = 448 << 20

// Claims of up to these sizes are not counted. They are of the order of a connection's own buffers.
const (
	FreeUpload = 32 << 10
	freeWork   = 256 << 10
	freeReply  = 512 << 10
)

// A Budget is the memory of one API.
type Budget struct {
	uploads, work, replies *budget.Pool
	// Shelf is the bytes for what WebSockets keep between requests. That may stay for an hour, so no request can wait for it.
	Shelf int
}

// NewBudget divides a number of bytes among the stages and the shelf.
func NewBudget(bytes int) *Budget {
	part := bytes / 28
	return &Budget{
		// Most prompts fit the first share. It has room for many, so that a few slow uploads delay none of them.
		uploads: budget.NewPool(FreeUpload, share(1*part, 64), share(1*part, 8), share(4*part, 1)),
		work:    budget.NewPool(freeWork, share(4*part, 8), share(8*part, 1)),
		replies: budget.NewPool(freeReply, share(2*part, 8), share(4*part, 1)),
		Shelf:   4 * part,
	}
}

// share returns a share that has room for this many of its largest claims.
func share(bytes, claims int) budget.Share { return budget.Share{Bytes: bytes, UpTo: bytes / claims} }

// Busy returns what to tell a client of budget.ErrBusy.
func Busy() *events.Problem {
	return &events.Problem{
		Status: http.StatusTooManyRequests, Code: "memory_budget_exceeded",
		Message: "Other large requests are using this server's memory budget. Try again shortly.",
	}
}
