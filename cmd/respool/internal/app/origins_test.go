package app

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

var originsAsWritten = map[string]string{
	"https://app.example.com":     "https://app.example.com",
	"HTTPS://App.Example.com/":    "https://app.example.com",
	"https://app.example.com:443": "https://app.example.com",
	"http://app.example.com:80/":  "http://app.example.com",
	"http://app.example.com:443":  "http://app.example.com:443",
	"app.example.com":             "https://app.example.com",
	"localhost:3000":              "http://localhost:3000",
	"127.0.0.1:5173":              "http://127.0.0.1:5173",
	"http://[0:0::1]:3000":        "http://[::1]:3000",
	"https://Bücher.example":      "https://xn--bcher-kva.example",
	"http://my_app:8080":          "http://my_app:8080",
	"*.example.com":               "https://*.example.com",
	"http://localhost:*":          "http://localhost:*",
	"tauri://localhost":           "tauri://localhost",
	"*":                           "*",
}

func TestOriginsAreReadAsPeopleWriteThem(t *testing.T) {
	for text, want := range originsAsWritten {
		origins, err := (&APIRole{CORSOrigin: []string{"", " " + text + "\r\n"}}).corsOrigins()
		require.NoError(t, err, text)
		require.Equal(t, []string{want}, origins)
	}
}

func TestWhatIsNoOriginIsRefused(t *testing.T) {
	for _, text := range []string{
		"https://app.example.com/chat", "https://app.example.com?x", "https://me:pw@example.com", "https://", "null", "https://*",
		"https://*example.com", "https://example.*", "https://*.example.com:*", "localhost:0", "localhost:70000", "http://[1.2.3.4]", "a..b",
	} {
		_, err := (&APIRole{CORSOrigin: []string{text}}).corsOrigins()
		require.ErrorContains(t, err, "--cors-origin", text)
	}
}

func FuzzParseOrigin(f *testing.F) {
	for text := range originsAsWritten {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		origin, err := parseOrigin(text)
		if err != nil {
			return
		}
		require.LessOrEqual(t, strings.Count(origin, "*"), min(1, strings.Count(text, "*")))
		again, err := parseOrigin(origin)
		require.NoError(t, err, origin)
		require.Equal(t, origin, again)
	})
}
