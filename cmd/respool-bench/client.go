package main

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"time"

	"respool/events"
)

// A target is a server that loads are sent through.
type target struct {
	name, url, model string
	// chat is set for the proxy, which passes the engine's own dialect through.
	chat bool
	// pid is the process whose CPU, with its descendants', is counted. Zero is unknown.
	pid int
	// settle waits for work that the server does after its replies.
	settle func(context.Context) error
}

func newTransport() *http.Transport {
	return &http.Transport{MaxIdleConnsPerHost: 2000, DisableCompression: true}
}

var client = &http.Client{Transport: newTransport()}

func open(ctx context.Context, method, url, body string) (io.ReadCloser, error) {
	request, err := http.NewRequestWithContext(ctx, method, url, strings.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Content-Type", "application/json")
	reply, err := client.Do(request)
	if err != nil {
		return nil, err
	}
	if reply.StatusCode != http.StatusOK {
		defer reply.Body.Close()
		text, _ := io.ReadAll(io.LimitReader(reply.Body, 300)) // the status is the main thing
		return nil, fmt.Errorf("HTTP %d: %s", reply.StatusCode, text)
	}
	return reply.Body, nil
}

// fetch makes an unstreamed call whose reply is a response.
func fetch(ctx context.Context, method, url, body string) (response events.Response, err error) {
	reply, err := open(ctx, method, url, body)
	if err != nil {
		return response, err
	}
	defer reply.Close()
	data, err := io.ReadAll(reply)
	if err == nil {
		err = json.Unmarshal(data, &response)
	}
	return response, err
}

// streamUnchecked streams a response whose tokens carry no index, and reads it to its end.
func (t *target) streamUnchecked(ctx context.Context, o order) error {
	reply, err := open(ctx, http.MethodPost, t.url+"/v1/responses", fmt.Sprintf(`{"model":%q,"stream":true,"input":%q}`, t.model, o))
	if err != nil {
		return err
	}
	defer reply.Close()
	stream, err := io.ReadAll(reply)
	if err == nil && !bytes.Contains(stream, []byte("event: response.completed")) {
		return errors.New("a stream ended without response.completed")
	}
	return err
}

func (t *target) create(ctx context.Context, o order, background bool) (string, error) {
	body := fmt.Sprintf(`{"model":%q,"input":%q,"background":%t}`, t.model, o, background)
	response, err := fetch(ctx, http.MethodPost, t.url+"/v1/responses", body)
	return response.ID, err
}

// stream asks for a stream, and calls saw with the send time of each token.
func (t *target) stream(ctx context.Context, o order, saw func(sent time.Time)) error {
	path, body := "/v1/responses", fmt.Sprintf(`{"model":%q,"stream":true,"input":%q}`, t.model, o)
	if t.chat {
		path, body = "/v1/chat/completions", fmt.Sprintf(`{"model":%q,"stream":true,"messages":[{"role":"user","content":%q}]}`, t.model, o)
	}
	reply, err := open(ctx, http.MethodPost, t.url+path, body)
	if err != nil {
		return err
	}
	defer reply.Close()
	return verify(reply, t.chat, o.tokens, saw)
}

var lineReaders = sync.Pool{New: func() any { return bufio.NewReaderSize(nil, 16<<10) }}

func endsWell(line []byte) bool {
	return bytes.Contains(line, []byte(`"response.completed"`)) || bytes.Contains(line, []byte(`"finish_reason":"stop"`))
}

// verify checks that a stream has every token once, in order, and ends well.
func verify(body io.Reader, chat bool, tokens int, saw func(sent time.Time)) error {
	field := []byte(`"delta":`)
	if chat {
		field = []byte(`"content":`)
	}
	lines := lineReaders.Get().(*bufio.Reader)
	defer lineReaders.Put(lines)
	lines.Reset(body)
	next, ended := 0, false
	for {
		line, err := lines.ReadSlice('\n')
		if errors.Is(err, bufio.ErrBufferFull) {
			var rest []byte
			line = bytes.Clone(line)
			rest, err = lines.ReadBytes('\n')
			line = append(line, rest...)
		}
		if _, rest, found := bytes.Cut(line, field); found {
			text, _, _ := bytes.Cut(bytes.TrimLeft(rest, `" `), []byte{'"'})
			for token := range bytes.FieldsSeq(text) {
				index, stamp, _ := bytes.Cut(token, []byte{':'})
				micros, err := strconv.ParseInt(string(stamp), 10, 64)
				if got, _ := strconv.Atoi(string(index)); err != nil || got != next {
					return fmt.Errorf("token %d came as %q", next, token)
				}
				next++
				saw(time.UnixMicro(micros))
			}
		} else if next == tokens && !ended {
			ended = endsWell(line)
		}
		switch {
		case err == nil:
		case !errors.Is(err, io.EOF):
			return err
		case next != tokens || !ended:
			return fmt.Errorf("the stream closed after %d of %d tokens, with no good ending", next, tokens)
		default:
			return nil
		}
	}
}
