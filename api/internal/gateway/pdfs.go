package gateway

import (
	"context"
	"net/http"
	"sync"
	"time"

	"respool/api/internal/pdf"
	"respool/api/internal/request"
	"respool/events"
	"respool/internal/budget"
)

// pdfTimeout bounds the reading of all of a request's PDFs, and its waits for a turn.
const pdfTimeout = time.Minute

// pdfTextCost is about how many bytes of memory it takes to store one byte of text, as for a body.
const pdfTextCost = 8

// pdfReader makes its reader when the first PDF arrives.
type pdfReader struct {
	once   sync.Once
	reader *pdf.Reader
}

func (p *pdfReader) get() *pdf.Reader {
	p.once.Do(func() { p.reader = pdf.NewReader() })
	return p.reader
}

// readInputPDFs puts the text of a call's PDFs into its input.
func (g *Gateway) readInputPDFs(ctx context.Context, tenant string, call *request.Call) error {
	if len(call.PDFs) == 0 {
		return nil
	}
	query, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	model, err := g.Model(query, call.Request.Model)
	if err != nil {
		return err
	}
	return g.ReadPDFs(ctx, tenant, call.Input, call.PDFs, model.Context)
}

// ReadPDFs puts the text of a request's PDFs into its items, and charges it to the context's claim.
// contextTokens is the size of the model's context, or zero.
func (g *Gateway) ReadPDFs(ctx context.Context, tenant string, items []events.Item, pdfs request.PDFs, contextTokens int) error {
	if len(pdfs) == 0 {
		return nil
	}
	limited, cancel := context.WithTimeout(ctx, pdfTimeout)
	defer cancel()
	filler := request.PDFFiller{
		Context: contextTokens,
		Pages:   func(content []byte) ([]string, error) { return g.pdfs.get().Pages(limited, tenant, content) },
		Reserve: func(bytes int) error {
			claim := budget.ClaimOf(ctx)
			if claim == nil {
				return nil
			}
			return claim.Resize(ctx, claim.Size()+pdfTextCost*bytes)
		},
	}
	err := filler.Fill(items, pdfs)
	if err != nil && limited.Err() != nil && ctx.Err() == nil {
		// Clients repeat a request after a 429. The PDFs that were read are in the cache, so each try gets further.
		return &events.Problem{
			Status: http.StatusTooManyRequests, Code: "pdf_reader_busy",
			Message: "The request's PDFs could not all be read within a minute. Try again; those that were read are remembered.",
		}
	}
	return err
}
