package chaos

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"slices"
	"time"

	"respool/events"
	"respool/internal/sse"
	"respool/internal/testkit"
	"respool/internal/wait"
)

const (
	heartbeat = 500 * time.Millisecond
	// silence is how long a client waits for a byte. A stream that is stuck behind
	// its heartbeats is never given up, and so fails the test.
	silence = 6 * heartbeat
	// A client's pauses grow, so that the polls of a backlog do not take the machine from the fleet.
	firstPause   = 200 * time.Millisecond
	longestPause = 2 * time.Second
)

// A request is the body of a POST. Without Stream, the client polls.
type request struct {
	Model      string `json:"model"`
	Input      string `json:"input"`
	Background bool   `json:"background"`
	Stream     bool   `json:"stream"`
	MaxTokens  int    `json:"max_output_tokens,omitzero"`
	Tier       string `json:"service_tier,omitzero"`
	Tools      []tool `json:"tools,omitzero"`
}

type tool struct {
	Type string `json:"type"`
	Name string `json:"name,omitzero"`
	// These are an MCP server's.
	Label    string `json:"server_label,omitzero"`
	URL      string `json:"server_url,omitzero"`
	Approval string `json:"require_approval,omitzero"`
}

// beLoop gives a request the task loop.
func (r *request) beLoop(server *toolServer, key uint64) {
	r.Input, r.MaxTokens, r.Tools = prompt{loop, key, 8}.String(), 0, []tool{server.tool()}
}

// A sighting is all that one client was told of its response.
type sighting struct {
	id string
	// events are in the order of their arrival, over all connections.
	events []events.Event
	// polled is the ended response, for a client that polled.
	polled *events.Response
}

// A client follows one response to its end, through whichever API it draws.
type client struct {
	request request
	apis    []string
	http    *http.Client
	random  *rand.Rand
	// hangUpAt is the count of events at which it reconnects for no reason.
	hangUpAt int

	sighting
	resumes int
	// longestWait is the longest time between two of its events.
	longestWait time.Duration
	lastEventAt time.Time
}

// errRetryable marks what a fault may do to a client. Any other error is respool's.
var errRetryable = errors.New("worth trying again")

func (c *client) ended() bool {
	return c.polled != nil || len(c.events) > 0 && c.events[len(c.events)-1].Type.Terminal()
}

func (c *client) run(ctx context.Context) error {
	for pause := firstPause; ; pause = min(2*pause, longestPause) {
		err := c.call(ctx)
		if err != nil && !errors.Is(err, errRetryable) {
			return fmt.Errorf("the client of %q: %w", c.id, err)
		}
		if c.ended() {
			return nil
		}
		if !wait.For(ctx, pause) {
			return fmt.Errorf("the client of %q, %+v, saw %d events and no end: %w", c.id, c.request, len(c.events), errors.Join(err, ctx.Err()))
		}
	}
}

func (c *client) call(ctx context.Context) error {
	method, path, body := http.MethodGet, "/"+c.id, []byte(nil)
	switch {
	case c.id == "":
		c.renewLoop()
		method, path, body = http.MethodPost, "", events.JSON(c.request)
	case c.request.Stream:
		c.resumes++
		path += fmt.Sprintf("?stream=true&starting_after=%d", len(c.events)-1)
	}
	url := "http://" + c.apis[c.random.IntN(len(c.apis))] + "/v1/responses" + path
	request, err := http.NewRequestWithContext(ctx, method, url, bytes.NewReader(body))
	if err != nil {
		return err
	}
	reply, err := c.http.Do(request)
	if err != nil {
		return errors.Join(errRetryable, err)
	}
	defer reply.Body.Close()
	if reply.StatusCode == http.StatusOK && c.request.Stream {
		return c.readStream(reply.Body)
	}
	data, err := io.ReadAll(reply.Body)
	switch {
	case err != nil || reply.StatusCode == http.StatusServiceUnavailable:
		return errors.Join(errRetryable, err)
	case reply.StatusCode != http.StatusOK:
		return fmt.Errorf("%s %s: %s: %s", method, url, reply.Status, data)
	}
	var response events.Response
	if err := json.Unmarshal(data, &response); err != nil {
		return err
	}
	c.id = response.ID
	if response.Status.Ended() {
		c.polled = &response
	}
	return nil
}

// renewLoop gives a loop's calls new arguments. A POST that got no reply may have been accepted, and two responses must not share a call.
func (c *client) renewLoop() {
	if p, err := parsePrompt(c.request.Input); err == nil && p.task == loop {
		p.key += 2 * c.random.Uint64() // the order of its rounds stays
		c.request.Input = p.String()
	}
}

// readStream reads past the terminal event, so that anything after it is seen.
func (c *client) readStream(body io.Reader) error {
	stream := sse.NewReader(body)
	for {
		frame, err := stream.Next()
		switch {
		case errors.Is(err, io.EOF) && !c.ended():
			return errors.New("the stream closed cleanly before its terminal event")
		case err != nil:
			return errors.Join(errRetryable, err)
		case frame.Name == "keepalive" || string(frame.Data) == sse.Done:
			continue
		}
		event := events.Event{Sequence: len(c.events), Type: events.EventType(frame.Name), Data: slices.Clone(frame.Data)}
		if c.id == "" {
			created, err := event.Payload()
			if err != nil || created.Response == nil {
				return fmt.Errorf("the stream began with %s", event.Data)
			}
			c.id = created.Response.ID
		} else {
			c.longestWait = max(c.longestWait, time.Since(c.lastEventAt))
		}
		c.events = append(c.events, event)
		c.lastEventAt = time.Now()
		if len(c.events) == c.hangUpAt {
			return nil
		}
	}
}

// newClient draws a request: a third each are polled background responses,
// streamed background ones and stored foreground streams.
func newClient(apis []string, tools *toolServer, key uint64) *client {
	random := rand.New(rand.NewPCG(*seed, key))
	p, mode := prompt{task: recite, key: random.Uint64(), length: 8 + random.IntN(25)}, random.IntN(3)
	if random.IntN(20) == 0 {
		p.length += 60 // long enough to be continued from its text, and not generated again
	}
	c := &client{
		request: request{Model: testkit.Model, Input: p.String(), Background: mode < 2, Stream: mode > 0},
		http:    &http.Client{Transport: &http.Transport{DialContext: dialWithReadTimeout, DisableKeepAlives: true}},
		apis:    apis, random: random, hangUpAt: random.IntN(4 * p.length),
	}
	switch random.IntN(8) {
	case 0, 1:
		c.request.Input, c.request.MaxTokens = prompt{recite, p.key, 2 * p.length}.String(), p.length
	case 2, 3:
		c.request.Input, c.request.Tools = prompt{callTool, p.key, p.length}.String(), []tool{{Type: "function", Name: toolName}}
	case 4:
		c.request.beLoop(tools, p.key)
	}
	switch random.IntN(8) {
	case 0:
		c.request.Tier = events.TierPriority
	case 1:
		c.request.Tier = events.TierFlex
	}
	return c
}

func dialWithReadTimeout(ctx context.Context, network, address string) (net.Conn, error) {
	conn, err := new(net.Dialer).DialContext(ctx, network, address)
	return readTimeoutConn{conn}, err
}

// A readTimeoutConn fails a read that gets no byte within silence.
type readTimeoutConn struct{ net.Conn }

func (c readTimeoutConn) Read(data []byte) (int, error) {
	if err := c.SetReadDeadline(time.Now().Add(silence)); err != nil {
		return 0, err
	}
	return c.Conn.Read(data)
}
