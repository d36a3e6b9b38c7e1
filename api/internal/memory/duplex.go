package memory

import (
	"io"
	"os"

	"respool/internal/budget"
)

// A Duplex is the client of a WebSocket, which may send and take messages at the same time.
// A request's work and reply wait whenever any write to the socket does, so they all count as one client's.
type Duplex struct {
	budget      *Budget
	writing     budget.Client
	stopReading func()
}

// OpenDuplex takes the functions that make a read and a write fail, for when the client is too slow. They must not block.
func (b *Budget) OpenDuplex(tenant string, stopReading, stopWriting func()) *Duplex {
	return &Duplex{budget: b, writing: budget.Client{Tenant: tenant, Interrupt: stopWriting}, stopReading: stopReading}
}

// Open returns the account of one message and of the response that it creates. The account is no writer, and must be closed.
func (d *Duplex) Open() *Account {
	a, b := &Account{}, d.budget
	a.client.Tenant, a.client.Interrupt = d.writing.Tenant, d.stopReading
	a.Upload, a.Work, a.Reply = b.uploads.Claim(&a.client), b.work.Claim(&d.writing), b.replies.Claim(&d.writing)
	return a
}

// Write writes to the socket's connection, and notes whether the client keeps up. Only one write may be under way.
func (d *Duplex) Write(connection io.Writer, data []byte) (int, error) {
	d.writing.BeginTransfer()
	n, err := connection.Write(data)
	d.writing.EndTransfer(n)
	if d.writing.Interrupted() {
		return n, os.ErrDeadlineExceeded
	}
	return n, err
}
