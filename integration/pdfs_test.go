package integration

import (
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"respool/events"
	"respool/integration/internal/rig"
	"respool/internal/testkit"
)

// A pdfDialect has the format of a dialect's part for a PDF in base64, and the path of that field in a message.
type pdfDialect struct {
	dialectForm
	part, param string
}

var pdfDialects = []pdfDialect{
	{responsesForm, `{"type":"input_file","filename":"tides.pdf","file_data":"data:application/pdf;base64,%s"}`, "content[0].file_data"},
	{chatForm, `{"type":"file","file":{"filename":"tides.pdf","file_data":"%s"}}`, "content[0].file.file_data"},
	{messagesForm, `{"type":"document","source":{"type":"base64","media_type":"application/pdf","data":"%s"}}`, "content[0].source.data"},
}

func (d pdfDialect) attach(file []byte) string {
	return fmt.Sprintf(d.part, base64.StdEncoding.EncodeToString(file))
}

func (d pdfDialect) fromUser(file []byte) string { return inMessage(d.attach(file)) }
func (d pdfDialect) fromTool(file []byte) string { return d.inOutput(d.attach(file)) }

func TestPDFs(t *testing.T) {
	t.Parallel()
	engine := testkit.NewEngine(t, "scripted", sayOK)
	engine.Context.Store(1000)
	routes := http.NewServeMux()
	routes.Handle("/", engine)
	// This tokenizer takes only the word Brest for a token.
	routes.HandleFunc("POST /tokenize", func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body) // a cut body gives a wrong count
		fmt.Fprintf(w, `{"count":%d}`, strings.Count(string(body), "Brest"))
	})
	withTokenizer := httptest.NewServer(routes)
	t.Cleanup(withTokenizer.Close)
	server := rig.NewFleet(t).Start("serve", "--engine", withTokenizer.URL)
	// prompt sends a history, and returns what the engine got as the last message of a role.
	prompt := func(t *testing.T, d pdfDialect, history, role string) string {
		t.Helper()
		reply := d.send(server.For(t), history)
		require.Equal(t, http.StatusOK, reply.Status, "%s: %s", d.route, reply.Body)
		return engine.Calls()[len(engine.Calls())-1].Last(role)
	}
	tides, blank := testkit.PDF("Brest 06:12", "", "Cork 07:40"), testkit.PDF("")
	const text = "[Page 1]\nBrest 06:12\n[Page 2]\n[This page has no text. It may be blank, or a picture.]\n[Page 3]\nCork 07:40\n"
	responses, messages := pdfDialects[0], pdfDialects[2]

	t.Run("the text reaches the engine", func(t *testing.T) {
		for _, d := range pdfDialects {
			require.Contains(t, prompt(t, d, d.fromUser(tides), "user"), text, d.route)
			require.Contains(t, prompt(t, d, d.fromTool(tides), "tool"), text, d.route)
		}
	})

	t.Run("the text is counted", func(t *testing.T) {
		for route, d := range map[string]pdfDialect{"/v1/responses/input_tokens": responses, "/v1/messages/count_tokens": messages} {
			reply := server.For(t).Do(http.MethodPost, route, fmt.Sprintf(d.request, d.fromUser(testkit.PDF("Brest", "Brest Brest"))))
			require.Contains(t, string(reply.Body), `"input_tokens":3`, route)
		}
	})

	t.Run("an unreadable one is refused in a new message", func(t *testing.T) {
		for _, d := range pdfDialects {
			for why, file := range map[string][]byte{"no text": blank, "damaged": []byte("%PDF-1.7")} {
				reply := d.send(server.For(t), d.fromUser(file))
				require.Equal(t, http.StatusBadRequest, reply.Status, d.route)
				require.Contains(t, reply.Fault().Param, "[0]."+d.param)
				require.Contains(t, reply.Fault().Message, why)
			}
		}
	})

	t.Run("the engine is told of an unreadable one in a tool's output or an earlier turn", func(t *testing.T) {
		const told = "[This PDF could not be read: it has no text."
		for _, d := range pdfDialects {
			require.Contains(t, prompt(t, d, d.fromTool(blank), "tool"), told, d.route)
			prompt(t, d, d.fromUser(blank)+`,{"role":"assistant","content":"So."},{"role":"user","content":"And?"}`, "user")
			require.Contains(t, string(engine.Calls()[len(engine.Calls())-1].Body), told, d.route)
		}
		answer := server.For(t).Create(rig.Ask("hi")).Output[0].ID
		prompt(t, responses, responses.fromUser(blank)+`,{"type":"item_reference","id":"`+answer+`"},{"role":"user","content":"And?"}`, "user")
	})

	t.Run("only a tool's result in Messages is cut to fit the context", func(t *testing.T) {
		page := strings.Repeat("High water at Brest\n", 30)
		long := testkit.PDF(page, page, page, "End")
		require.Contains(t, prompt(t, messages, messages.fromTool(long), "tool"), "cut off here, in page 3 of 4")
		require.Contains(t, prompt(t, messages, messages.fromUser(long), "user"), "[Page 4]\nEnd")
		require.Contains(t, prompt(t, responses, responses.fromTool(long), "tool"), "[Page 4]\nEnd")
	})

	t.Run("a system prompt cannot be one", func(t *testing.T) {
		body := `{"model":"scripted","max_tokens":9,"messages":[{"role":"user","content":"Hi"}],"system":[` + messages.attach(tides) + `]}`
		require.Equal(t, "system[0]", server.For(t).Do(http.MethodPost, messages.route, body).Fault().Param)
	})

	t.Run("a conversation and a chain keep the text", func(t *testing.T) {
		c := server.For(t)
		id := rig.OK[events.Reference](c, http.MethodPost, "/v1/conversations", `{"items":[`+responses.fromUser(tides)+`]}`).ID
		items := "/v1/conversations/" + id + "/items"
		require.Contains(t, c.Do(http.MethodPost, items, `{"items":[`+responses.fromUser(blank)+`]}`).Fault().Message, "no text")
		stored := rig.OK[itemPage](c, http.MethodGet, items, "").Data
		require.Len(t, stored, 1)
		require.Equal(t, events.Part{Type: events.InputFile, Filename: "tides.pdf", MediaType: "text/plain", Text: text}, stored[0].Content[0])

		first := c.Create(fmt.Sprintf(responses.request, responses.fromUser(tides)))
		for _, history := range []string{`"conversation":"` + id + `"`, `"previous_response_id":"` + first.ID + `"`} {
			c.Create(rig.Ask("When?", history))
			require.Contains(t, string(engine.Calls()[len(engine.Calls())-1].Body), "Cork 07:40", history)
		}
	})
}
