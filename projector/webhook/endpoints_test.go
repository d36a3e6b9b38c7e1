package webhook

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestEndpointsAreReadAsPeopleWriteThem(t *testing.T) {
	all, err := ParseEndpoints(
		[]string{"http://a.test/in?token=x=y", " Team B = https://b.test\r", "c=http://c.test"},
		[]string{"whsec_YQ==\n", "Team B=whsec_Yg", "c=plain=text"})
	require.NoError(t, err)
	require.Equal(t, Endpoints{
		"": {"http://a.test/in?token=x=y", []byte("a")}, "Team B": {"https://b.test", []byte("b")}, "c": {"http://c.test", []byte("plain=text")},
	}, all)
	require.Equal(t, "c", *all.For("c"))
	require.Empty(t, *all.For("d"))
	delete(all, "")
	require.Nil(t, all.For("d"))
}

func TestBadEndpointsAreExplainedWithoutTheirSecrets(t *testing.T) {
	for flags, complaint := range map[string]string{
		"a.test/hush | whsec_hush":                   "should start with http",
		"http://a.test/hush | ":                      "needs its own --webhook-secret",
		"http://a.test b=http://b.test | whsec_hush": `the tenant "b" needs its own`,
		" | whsec_hush":                              "has no --webhook-url",
		"http://a.test | b=whsec_hush":               "has no --webhook-url",
		"http://a.test http://b.test | whsec_hush":   "given twice",
		"http://a.test | whsec_hush!":                "should be base64",
	} {
		urls, secrets, _ := strings.Cut(flags, "|")
		_, err := ParseEndpoints(strings.Fields(urls), strings.Fields(secrets))
		require.ErrorContains(t, err, complaint, flags)
		require.NotContains(t, err.Error(), "hush")
	}
}
