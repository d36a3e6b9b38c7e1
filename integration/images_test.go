package integration

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/stretchr/testify/require"

	"respool/events"
	"respool/integration/internal/rig"
)

func TestAnOperatorCanRefuseImagesThatAnEngineWouldFetch(t *testing.T) {
	t.Parallel()
	strict, engine, fleet := serve(t, sayOK, "--no-image-urls")
	lenient := fleet.Start("api")
	model := strict.Create(rig.Ask("hi")).Model
	ask := func(field, part string) string {
		return fmt.Sprintf(`{"model":%q,%s:[{"role":"user","content":[%s]}]}`, model, field, part)
	}
	fetched := engine.URL + "/image.png"
	byURL := map[string]string{
		"/v1/responses":        ask(`"input"`, fmt.Sprintf(`{"type":"input_image","image_url":%q}`, fetched)),
		"/v1/chat/completions": ask(`"messages"`, fmt.Sprintf(`{"type":"image_url","image_url":{"url":%q}}`, fetched)),
		"/v1/messages":         ask(`"max_tokens":9,"messages"`, fmt.Sprintf(`{"type":"image","source":{"type":"url","url":%q}}`, fetched)),
	}
	for path, body := range byURL {
		require.Equal(t, http.StatusOK, lenient.Do(http.MethodPost, path, body).Status, path)
		refusal := strict.Do(http.MethodPost, path, body)
		require.Equal(t, http.StatusBadRequest, refusal.Status, path)
		require.Contains(t, refusal.Fault().Message, "data: URL", path)
	}
	chained := rig.Ask("hi", fmt.Sprintf(`"previous_response_id":%q`, lenient.Create(byURL["/v1/responses"]).ID))
	require.Equal(t, http.StatusBadRequest, strict.Do(http.MethodPost, "/v1/responses", chained).Status)
	strict.Create(ask(`"input"`, `{"type":"input_image","image_url":"data:image/png;base64,AAAA"}`))
}

func TestAnOperatorCanNameTheHostsOfImages(t *testing.T) {
	t.Parallel()
	strict, engine, fleet := serve(t, sayOK, "--image-hosts", "a.test, *.CDN.test")
	lenient := fleet.Start("api")
	// The scripted engine fetches nothing.
	const allowed, other = "https://img.cdn.test/1.png", "https://other.test/1.png"
	requireRefusal := func(reply rig.Reply, where string) {
		t.Helper()
		require.Equal(t, http.StatusBadRequest, reply.Status, where)
		require.Contains(t, reply.Fault().Message, "--image-hosts", where)
	}
	for _, d := range []dialectForm{responsesForm, chatForm, messagesForm} {
		for _, history := range []func(part string) string{inMessage, d.inOutput} {
			require.Equal(t, http.StatusOK, d.send(strict.Client, history(fmt.Sprintf(d.image, allowed))).Status, d.route)
			require.Contains(t, string(engine.Calls()[len(engine.Calls())-1].Body), allowed)
			requireRefusal(d.send(strict.Client, history(fmt.Sprintf(d.image, other))), d.route)
			requireRefusal(d.send(strict.Client, history(fmt.Sprintf(d.image, `https://other.test\@a.test/`))), d.route)
		}
	}

	forbidden := inMessage(fmt.Sprintf(responsesForm.image, other))
	ask := fmt.Sprintf(responsesForm.request, forbidden)
	requireRefusal(strict.Do(http.MethodPost, "/v1/responses/input_tokens", ask), "a count")
	conversation := rig.OK[events.Reference](lenient.Client, http.MethodPost, "/v1/conversations", `{"items":[`+forbidden+`]}`).ID
	for field, id := range map[string]string{"conversation": conversation, "previous_response_id": lenient.Create(ask).ID} {
		requireRefusal(strict.Do(http.MethodPost, "/v1/responses", rig.Ask("hi", fmt.Sprintf("%q:%q", field, id))), field)
	}
	strict.Create(fmt.Sprintf(responsesForm.request, inMessage(fmt.Sprintf(responsesForm.image, "data:image/png;base64,AAAA"))))
}
