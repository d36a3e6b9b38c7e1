package chatstream

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"time"

	"respool/events"
)

// MaxMessage is the most bytes that are kept of an error's message.
const MaxMessage = 2000

var (
	// contextOverflow matches the ways in which engines say that a prompt is too long.
	contextOverflow = regexp.MustCompile(`(?i)context[ _](length|size|window|limit|overflow)|max_(model|seq)_len|max_kv_size|` +
		`max(imum)? (model|allowed|sequence|input|prompt) length|(prompt|input) (is )?too long|too many (input |prompt )?tokens|` +
		`inputs. tokens \+|(prompt|input)\b.*\b(exceeds|longer than|larger than) .*\bcontext`)
	// Without a client error's status, the message must also say that something is too large, and blame no lack of
	// memory. llama-server's "Context size has been exceeded" is about the context that all its requests share.
	saysTooLarge = regexp.MustCompile(`(?i)exceed|too (long|large|many)|(longer|larger|greater|more) than|overflow|maximum|only|not fit|<=`)
	blamesServer = regexp.MustCompile(`(?i)memory|allocat|context size has been exceeded`)

	// templateRaised matches an error that a chat template raised on purpose. The template's words are its group.
	templateRaised = regexp.MustCompile(`(?is)(?:Jinja Exception|\bTemplateError\b):?\s*(.*)`)
	// historyRule matches the words of common templates, for engines that pass on nothing else.
	historyRule = regexp.MustCompile(`(?i)roles must alternate|system (role not supported|message must be at the beginning)|` +
		`no user query found|call ids should be alphanumeric`)
)

// A StatusError is a failure that an engine reported, in an HTTP reply or in an
// error event of its stream.
type StatusError struct {
	// Status is an HTTP status, or zero if the engine sent none.
	Status int
	// RetryAfter is how long the reply's header asks the client to wait, or zero.
	RetryAfter time.Duration
	// label joins the error's type and code.
	label   string
	message string
}

func (e *StatusError) Error() string { return fmt.Sprintf("HTTP %d: %s", e.Status, e.message) }

// ParseError reads an error body in any of the shapes that engines use. If status
// is zero, the body's code is taken for it.
func ParseError(status int, body []byte) *StatusError {
	var unquoted string
	if json.Unmarshal(body, &unquoted) == nil {
		body = []byte(unquoted)
	}
	var shape struct {
		Error   json.RawMessage `json:"error"`
		Message looseString     `json:"message"`
		Detail  looseString     `json:"detail"`
		Type    looseString     `json:"type"`
		Code    looseString     `json:"code"`
	}
	_ = json.Unmarshal(body, &shape) // a body that is not JSON is its own message
	if IsSet(shape.Error) && shape.Message == "" {
		return ParseError(status, shape.Error)
	}
	code, _ := strconv.Atoi(string(shape.Code)) // zero if it is a word
	message := cmp.Or(string(shape.Message), string(shape.Detail), strings.TrimSpace(string(body)), http.StatusText(status))
	return &StatusError{Status: cmp.Or(status, code), label: string(shape.Type + " " + shape.Code), message: Clip(message, MaxMessage)}
}

// Loading reports whether the engine is still loading its model.
func (e *StatusError) Loading() bool {
	return e.Status == http.StatusServiceUnavailable && strings.Contains(strings.ToLower(e.message), "loading")
}

// Delta returns the error as a delta: KindError if another attempt may succeed, and
// otherwise KindRefused, with a code that says whether the request or the setup is at fault.
func (e *StatusError) Delta() events.Delta {
	d := e.classify()
	d.Problem.EngineStatus = e.Status
	return d
}

func (e *StatusError) classify() events.Delta {
	templateWords, refusedByTemplate := e.templateRefusal()
	switch {
	case refusedByTemplate:
		return RefusedDelta(events.CodeInvalidPrompt, "The model's chat template refused the request: "+templateWords)
	case e.isOverflow():
		return RefusedDelta(events.CodeContextLength, e.message)
	case e.isTransient():
		return ErrorDelta("The engine failed: " + e.message)
	case e.Status == http.StatusUnauthorized || e.Status == http.StatusForbidden:
		// The engine's message is left out, since it may quote the key.
		return RefusedDelta(events.CodeServerError, fmt.Sprintf("The engine refused respool's key with HTTP %d.", e.Status))
	case e.Status == http.StatusNotFound || e.Status == http.StatusMethodNotAllowed:
		return RefusedDelta(events.CodeServerError, fmt.Sprintf("The engine answered HTTP %d: %s", e.Status, e.message))
	default:
		return RefusedDelta(events.CodeInvalidPrompt, "The engine refused the request: "+e.message)
	}
}

// templateRefusal returns the words with which the chat template refused the request. Engines report that as their own fault.
func (e *StatusError) templateRefusal() (words string, refused bool) {
	if match := templateRaised.FindStringSubmatch(e.message); match != nil {
		return cmp.Or(match[1], e.message), true
	}
	if historyRule.MatchString(e.message) || templateRaised.MatchString(e.label) {
		return e.message, true
	}
	return "", false
}

func (e *StatusError) isOverflow() bool {
	text := e.label + " " + e.message
	switch {
	case !contextOverflow.MatchString(text), e.Status == http.StatusTooManyRequests:
		return false
	case e.isTransient():
		return saysTooLarge.MatchString(text) && !blamesServer.MatchString(text)
	default:
		return true
	}
}

func (e *StatusError) isTransient() bool {
	isClientError := e.Status >= 400 && e.Status < 500
	return !isClientError || e.Status == http.StatusRequestTimeout || e.Status == http.StatusTooManyRequests
}

// ErrorDelta returns the delta of a fault that another attempt may not meet.
func ErrorDelta(message string) events.Delta {
	return events.Delta{Kind: events.KindError, Problem: &events.Problem{Message: message}}
}

// RefusedDelta returns the delta of a request that the engine will never take.
func RefusedDelta(code, message string) events.Delta {
	return events.Delta{Kind: events.KindRefused, Problem: &events.Problem{Code: code, Message: message}}
}

// Clip returns at most limit bytes of text, as valid UTF-8.
func Clip(text string, limit int) string {
	return strings.ToValidUTF8(text[:min(len(text), limit)], "")
}
