package memory

import (
	"context"
	"io"
	"math"
	"net/http"
	"os"
	"time"

	"respool/internal/budget"
)

// An Account is one request's claims on a budget. It wraps the request's
// http.ResponseWriter, to see whether the client keeps up with its reply.
type Account struct {
	http.ResponseWriter
	Upload, Work, Reply budget.Claim

	budget *Budget
	ctx    context.Context
	client budget.Client
	// uploading says that the transfer under way is a read.
	uploading bool
	// hasBranches says that other accounts have claims for the same client.
	hasBranches bool
}

// Open returns a request's account, which must be closed before its handler returns.
func (b *Budget) Open(ctx context.Context, w http.ResponseWriter, tenant string) *Account {
	a := &Account{ResponseWriter: w, budget: b, ctx: ctx}
	a.client.Tenant, a.client.Interrupt = tenant, a.interrupt
	a.Upload, a.Work, a.Reply = b.uploads.Claim(&a.client), b.work.Claim(&a.client), b.replies.Claim(&a.client)
	return a
}

var (
	uncounted = budget.NewPool(math.MaxInt, budget.Share{})
	unlimited = &Budget{uploads: uncounted, work: uncounted, replies: uncounted}
)

// Of returns the account that a writer is. For any other writer it returns an account with no limit.
func Of(w http.ResponseWriter) *Account {
	if a, ok := w.(*Account); ok {
		return a
	}
	return unlimited.Open(context.Background(), w, "")
}

// Branch returns claims of their own to a goroutine that reads a log for the same client. The branch is no writer.
func (a *Account) Branch() *Account {
	a.hasBranches = true
	b := a.budget
	return &Account{Work: b.work.Claim(&a.client), Reply: b.replies.Claim(&a.client)}
}

// EndWork returns the memory of the request's body and of the work on it.
func (a *Account) EndWork() {
	a.Upload.Release()
	a.Work.Release()
}

// BeginReply waits until there is memory to keep a reply of this size for as long as its client takes, and ends the work.
// It never refuses, because the request may have had its effect. If the client leaves, the write that follows fails.
func (a *Account) BeginReply(size int) {
	_ = a.Reply.Await(a.ctx, size)
	a.EndWork()
}

// Close returns all of the account's memory.
func (a *Account) Close() {
	a.EndWork()
	a.Reply.Release()
}

// Unwrap is for http.ResponseController.
func (a *Account) Unwrap() http.ResponseWriter { return a.ResponseWriter }

func (a *Account) Write(data []byte) (int, error) {
	if !a.replyIsCounted() {
		return a.ResponseWriter.Write(data)
	}
	return a.transfer(func() (int, error) { return a.ResponseWriter.Write(data) })
}

// FlushError is for http.ResponseController.
func (a *Account) FlushError() error {
	control := http.NewResponseController(a.ResponseWriter)
	if !a.replyIsCounted() {
		return control.Flush()
	}
	_, err := a.transfer(func() (int, error) { return 0, control.Flush() })
	return err
}

func (a *Account) replyIsCounted() bool { return a.Reply.Size() > freeReply || a.hasBranches }

// transfer runs a read or a write that waits for the client. It fails if the client was interrupted meanwhile.
func (a *Account) transfer(move func() (int, error)) (int, error) {
	a.client.BeginTransfer()
	n, err := move()
	a.client.EndTransfer(n)
	if a.client.Interrupted() {
		return n, os.ErrDeadlineExceeded
	}
	return n, err
}

// Interrupted reports whether the client was too slow to keep its memory.
func (a *Account) Interrupted() bool { return a.client.Interrupted() }

// interrupt ends only the reading of an upload, so that its client can still be told why.
func (a *Account) interrupt() {
	control := http.NewResponseController(a.ResponseWriter)
	// Only test recorders have no deadlines.
	if a.uploading {
		_ = control.SetReadDeadline(time.Now())
	} else {
		_ = control.SetWriteDeadline(time.Now())
	}
}

// Watch returns a reader of the request's body that notes whether the client keeps up.
func (a *Account) Watch(body io.Reader) io.Reader { return upload{a, body} }

type upload struct {
	account *Account
	body    io.Reader
}

func (u upload) Read(data []byte) (int, error) {
	u.account.uploading = true
	defer func() { u.account.uploading = false }()
	return u.account.transfer(func() (int, error) { return u.body.Read(data) })
}
