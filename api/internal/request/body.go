// Package request reads and validates what a client sends. Each dialect uses a
// Checker to translate its own JSON into a Call. The package writes no reply.
package request

import (
	"bytes"
	"fmt"
	"net/http"
	"unicode/utf8"

	"respool/api/internal/memory"
	"respool/events"
)

// The limits on a request's body.
const (
	MaxBody  = 32 << 20
	maxDepth = 256
	// maxValues bounds memory, since a value of two bytes decodes to far more.
	maxValues = 1_000_000
)

const overLimit = "The request body is larger than %d MiB."

// ReadBody reads a request's body, decompresses it, and passes it through UTF8. MaxBody limits
// its size both as sent and as expanded. It returns nil only if the client sent no bytes.
//
// It claims the memory for the work on the body from the account of w. The error is budget.ErrBusy if there is none.
func ReadBody(w http.ResponseWriter, r *http.Request) ([]byte, error) {
	if r.ContentLength > MaxBody {
		return nil, tooLarge(overLimit)
	}
	coding, err := contentCoding(r.Header)
	if err != nil {
		w.Header().Set("Accept-Encoding", acceptedCodings)
		return nil, err
	}
	if r.ContentLength == 0 {
		return nil, nil
	}
	account := memory.Of(w)
	body, err := upload(account, r)
	if err != nil || len(body) == 0 {
		return nil, err
	}
	if coding != "" {
		body, err = expandInSteps(r.Context(), &account.Work, coding, body)
		if err != nil {
			return nil, err
		}
	}
	// The client has sent its body, so this waits rather than have it sent again.
	if err := account.Work.Await(r.Context(), CostOf(body)); err != nil {
		return nil, err
	}
	account.Upload.Release()
	return UTF8(body)
}

// UTF8 returns a body without its byte order mark. It refuses any encoding but UTF-8.
func UTF8(body []byte) ([]byte, error) {
	if !utf8.Valid(body) {
		return nil, badJSON("The request body is not UTF-8.")
	}
	return bytes.TrimPrefix(body, []byte("\uFEFF")), nil
}

// tooLarge returns a 413. The format has a place for the limit, in MiB.
func tooLarge(format string) *events.Problem {
	return &events.Problem{Status: http.StatusRequestEntityTooLarge, Code: "request_too_large", Message: fmt.Sprintf(format, MaxBody>>20)}
}

func badJSON(message string) *events.Problem {
	return &events.Problem{Status: http.StatusBadRequest, Code: "invalid_json", Message: message}
}

// checkShape refuses a body that is not an object, or that would cost too much to decode.
func checkShape(body []byte) *events.Problem {
	depth, values := measure(body)
	switch {
	case !bytes.HasPrefix(bytes.TrimSpace(body), []byte("{")):
		return badJSON("The request body must be a JSON object.")
	case values > maxValues:
		return badJSON(fmt.Sprintf("The request body holds more than %d values.", maxValues))
	case depth > maxDepth:
		return badJSON(fmt.Sprintf("The request body nests deeper than %d levels.", maxDepth))
	}
	return nil
}

// measure returns how deep JSON nests, and about how many values it contains.
// It only counts punctuation, so it works on text that is not valid JSON too.
func measure(body []byte) (deepest, values int) {
	depth, inString := 0, false
	for i := 0; i < len(body); i++ {
		switch b := body[i]; {
		case b == '\\':
			i++ // an escaped quote does not end its string
		case b == '"':
			inString = !inString
		case inString:
		case b == ',':
			values++
		case b == '{' || b == '[':
			values++
			depth++
			deepest = max(deepest, depth)
		case b == '}' || b == ']':
			depth--
		}
	}
	return deepest, values
}
