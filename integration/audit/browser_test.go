//go:build browser

package audit

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/require"

	"respool/integration/internal/rig"
)

// applicationPage shows what comes of each call that it makes to another origin.
const applicationPage = `<!doctype html><p id="text"></p><p id="state"></p><script>
const show = (id, text) => { document.getElementById(id).textContent += text; };

function follow(url) {
  const source = new EventSource(url);
  source.addEventListener("response.output_text.delta", (event) => show("text", JSON.parse(event.data).delta));
  source.addEventListener("response.completed", () => show("state", "completed;"));
  source.onerror = () => source.readyState === EventSource.CLOSED && show("state", "closed;");
}

function ask(url, body) {
  const headers = {"Authorization": "Bearer none", "Content-Type": "application/json"};
  fetch(url, {method: "POST", headers, body: JSON.stringify(body)}).then(
    (reply) => show("state", reply.headers.get("x-respool-response-id").slice(0, 4) + ";"),
    () => show("state", "blocked;"));
}

function askOverSocket(url, body) {
  const socket = new WebSocket(url);
  socket.onopen = () => socket.send(JSON.stringify({type: "response.create", ...body}));
  socket.onmessage = (event) => JSON.parse(event.data).type === "response.completed" && show("state", "socket;");
  socket.onerror = () => show("state", "no socket;");
}
</script>`

func TestABrowserOnAnotherOrigin(t *testing.T) {
	servePage := func() string {
		site := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, applicationPage) }))
		t.Cleanup(site.Close)
		return site.URL
	}
	allowed, other := servePage(), servePage()
	gate := make(chan struct{})
	server, fleet := serve(t, play(gate))
	api := fleet.Start("api", "--cors-origin", allowed)

	p := openTab(t, other)
	tryBoth := func(afterFetch, afterSocket string) {
		p.eval("ask(%q, %s)", api.URL+"/v1/responses", rig.Ask("hi"))
		p.await("#state", afterFetch)
		p.eval("askOverSocket(%q, %s)", strings.Replace(api.URL, "http", "ws", 1)+"/v1/responses", rig.Ask("hi"))
		p.await("#state", afterFetch+afterSocket)
	}
	tryBoth("blocked;", "no socket;")
	p.do(chromedp.Navigate(allowed))
	tryBoth("resp;", "socket;")

	t.Log("with keys, an EventSource reads by a token, outlasts a restart, and stops after the end")
	p.do(chromedp.Navigate(allowed))
	backend := server.With("X-Api-Key", strings.TrimSpace(fleet.Run("keys", "create", "--tenant", "acme").Stdout))
	id := backend.Create(rig.Ask("wait", background)).ID
	path := "/v1/responses/" + id
	token := rig.OK[struct{ Token string }](backend, "POST", path+"/read_token", "").Token
	p.eval("follow(%q)", api.URL+path+"?stream=true&read_token="+token)
	p.await("#text", "one ")
	api.Kill()
	api.Relaunch()
	close(gate)
	p.await("#state", "completed;closed;")
	require.Equal(t, "one two", p.texts("#text"))

	t.Log("it also stops if it begins after the end, and so never gets an id")
	replayed := backend.Replay(id)
	replayed.End()
	p.eval("follow(%q)", fmt.Sprintf("%s%s?stream=true&starting_after=%d&read_token=%s", api.URL, path, len(replayed.Seen)-1, token))
	p.await("#state", "completed;closed;closed;")
}
