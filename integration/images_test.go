package integration

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/stretchr/testify/require"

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
