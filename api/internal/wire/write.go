package wire

import (
	"net/http"
	"strconv"
	"sync"
	"time"

	"respool/events"
)

// IDHeader names the response behind a reply, once for each choice.
const IDHeader = "X-Respool-Response-Id"

const (
	// writeTimeout is how long a client may take to accept writeChunk bytes.
	writeTimeout = time.Minute
	writeChunk   = 256 << 10
)

// Encode gives a value as JSON. Bytes are taken to be JSON already.
func Encode(v any) []byte {
	if body, encoded := v.([]byte); encoded {
		return body
	}
	return events.JSON(v)
}

// WriteJSON sends what Encode makes of a value.
func WriteJSON(w http.ResponseWriter, status int, v any) {
	body := Encode(v)
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Content-Length", strconv.Itoa(len(body)))
	w.WriteHeader(status)
	_ = write(w, body) // a client that has gone needs no telling
}

func write(w http.ResponseWriter, data []byte) error {
	control := http.NewResponseController(w)
	for len(data) > 0 {
		_ = control.SetWriteDeadline(time.Now().Add(writeTimeout)) // unsupported only by test recorders
		n, err := w.Write(data[:min(len(data), writeChunk)])
		if err != nil {
			return err
		}
		data = data[n:]
	}
	return nil
}

// Frames is server-sent events on their way out.
type Frames []byte

// Add appends an event, whose data is one line. An empty name is left out.
func (f *Frames) Add(name string, data []byte) {
	if name != "" {
		*f = append(append(append(*f, "event: "...), name...), '\n')
	}
	*f = append(append(append(*f, "data: "...), data...), "\n\n"...)
}

// AddEvent appends an event of the log, with its sequence number as the id.
func (f *Frames) AddEvent(event events.Event) {
	*f = append(strconv.AppendInt(append(*f, "id: "...), int64(event.Sequence), 10), '\n')
	f.Add(string(event.Type), event.Data)
}

// AddComment appends a heartbeat. No blank line follows it, because some SDKs
// take that for an event with no data, and fail.
func (f *Frames) AddComment() { *f = append(*f, ": keepalive\n"...) }

// AddDone appends the line that ends OpenAI's streams.
func (f *Frames) AddDone() { f.Add("", []byte("[DONE]")) }

// A Stream sends frames to a client.
type Stream struct {
	Frames
	w       http.ResponseWriter
	started bool
	lent    *Frames
}

// NewStream sends nothing until the first Flush.
func NewStream(w http.ResponseWriter) *Stream { return &Stream{w: w} }

var buffers = sync.Pool{New: func() any { return new(Frames) }}

// Next gives the frames to add to. A stream has their memory only until it
// writes, so one that waits holds none.
func (s *Stream) Next() *Frames {
	if s.Frames == nil {
		s.lent = buffers.Get().(*Frames)
		s.Frames = *s.lent
	}
	return &s.Frames
}

// Started reports whether it is too late for an HTTP error.
func (s *Stream) Started() bool { return s.started }

// Flush sends the frames that have been added.
func (s *Stream) Flush() error {
	if err := s.write(); err != nil {
		return err
	}
	return http.NewResponseController(s.w).Flush()
}

// End leaves the last frames to go out in one piece with the end of the body.
func (s *Stream) End() {
	_ = s.write() // nothing is left to do if the client has gone
}

func (s *Stream) write() error {
	if !s.started {
		s.started = true
		header := s.w.Header()
		header.Set("Content-Type", "text/event-stream; charset=utf-8")
		header.Set("Cache-Control", "no-cache")
		header.Set("X-Accel-Buffering", "no")
	}
	err := write(s.w, s.Frames)
	if s.lent != nil && cap(s.Frames) <= writeChunk {
		*s.lent = s.Frames[:0]
		buffers.Put(s.lent)
	}
	s.Frames, s.lent = nil, nil
	return err
}
