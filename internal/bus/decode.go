package bus

import (
	"context"
	"fmt"
	"net/http"

	"respool/events"
)

const decodePrefix = ".decode."

// DecodeTokens asks one of a model's workers for the text of token ids. The ids, and their text, must each fit in one message.
func (b *Bus) DecodeTokens(ctx context.Context, model string, ids []int) (events.Decoded, error) {
	request := events.DecodeRequest{TokenIDs: ids}
	if problem := b.checkDecodeSize(events.Encode(request)); problem != nil {
		return events.Decoded{Problem: problem}, nil //nolint:nilerr // A problem is the answer for the client, as a worker's is.
	}
	var decoded events.Decoded
	msg, err := b.request(ctx, b.namespace+decodePrefix+subjectToken(model), request, countWait)
	if err == nil {
		err = events.Decode(msg.Data, &decoded)
	}
	return decoded, err
}

// ServeDecodes answers DecodeTokens for a model, one request at a time.
func (b *Bus) ServeDecodes(ctx context.Context, model string, decode func(context.Context, []int) events.Decoded) Subscription {
	return serve(b, b.namespace+decodePrefix+subjectToken(model), queueGroup, func(r events.DecodeRequest) ([]byte, error) {
		ctx, cancel := context.WithTimeout(ctx, countWait)
		defer cancel()
		reply := events.Encode(decode(ctx, r.TokenIDs))
		if problem := b.checkDecodeSize(reply); problem != nil {
			return events.Encode(events.Decoded{Problem: problem}), nil
		}
		return reply, nil
	})
}

func (b *Bus) checkDecodeSize(message []byte) *events.Problem {
	limit := b.conn.MaxPayload()
	if int64(len(message)) <= limit {
		return nil
	}
	return &events.Problem{
		Status: http.StatusRequestEntityTooLarge, Code: "request_too_large", Param: "token_ids",
		Message: fmt.Sprintf("The token ids, or their text, take more than the %d bytes of one NATS message. "+
			"Use the command respool derender.", limit),
	}
}
