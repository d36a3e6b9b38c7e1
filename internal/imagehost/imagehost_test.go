package imagehost

import (
	"net/url"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestWhatEachFormOfValueAllows(t *testing.T) {
	for value, c := range map[string]struct{ allowed, refused string }{
		"cdn.test": {
			"http://cdn.test HTTPS://CDN.Test/a.png https://cdn.test.:8443/a https://cdn.test?id=1 https://cdn.test/a@b\\c#d",
			"http://a.cdn.test/ http://xcdn.test/ http://cdn.test.other.test/ http://other.test/cdn.test http://other.test?cdn.test",
		},
		" CDN.test., b.test ": {"http://cdn.test/ http://b.test/", "http://test/"},
		"cdn.test:443":        {"https://cdn.test/ http://cdn.test:443/", "http://cdn.test/ https://cdn.test:4430/"},
		"HTTPS://cdn.test/":   {"https://cdn.test/ https://cdn.test:443/", "http://cdn.test:443/ https://cdn.test:8443/"},
		"*.cdn.test":          {"http://a.cdn.test/ http://a.b.cdn.test./", "http://cdn.test/ http://xcdn.test/ http://.cdn.test/"},
		".cdn.test":           {"http://a.cdn.test/", "http://xcdn.test/"},
		"*.test":              {"http://a.test/ http://a.test./", "http://test/"},
		"my_images":           {"http://my_images:9000/", "http://my_images./"},
		"bücher.test":         {"http://xn--bcher-kva.test/", "http://bücher.test/"},
		"192.0.2.7:9000": {
			"http://192.0.2.7:9000/",
			"http://192.0.2.7/ http://192.0.2.07:9000/ http://192.0.2.7.:9000/ http://[192.0.2.7]:9000/ http://0xc0.0.2.7:9000/",
		},
		"2001:db8::1":        {"http://[2001:DB8:0::1]:81/", "http://[2001:db8::2]/ http://[2001:db8::1%25eth0]/ http://2001:db8::1/"},
		"[2001:db8::1]:9000": {"http://[2001:db8::1]:9000/", "http://[2001:db8::1]/"},
	} {
		list, err := Parse([]string{value})
		require.NoError(t, err, value)
		for _, address := range strings.Fields(c.allowed) {
			assert.NoError(t, list.Check(address), "%s under %s", address, value)
		}
		for _, address := range strings.Fields(c.refused) {
			assert.Error(t, list.Check(address), "%s under %s", address, value)
		}
	}
}

var oddURLs = []string{
	"http://k.test@other.test/", "http://other.test@k.test/", `http://other.test\@k.test/`, `http://other.test\.k.test/`,
	`http://k.test\other.test/`, "http://k.test#@other.test/", "http://k.test?@other.test/", "http://other.test;.k.test/",
	"http://other.test%2f.k.test/", "http://%6b.test/", "http://\u212a.test/", "http://k。test/", "http://other.test\t.k.test/",
	"http://other.test .k.test/", "http://k.test/\r\nHost: other.test", "http://k.test../", "http://k.test:/", "http://k.test:0/",
	"http://k.test:65616/", "http://k.test:80:81/", "http://k.test:+80/", "http:///k.test/", "http:k.test", "http:/k.test",
	"http:other.test/://k.test", " http://k.test/", "ftp://k.test/", "//k.test/", "",
}

func TestAURLThatParsersCouldReadDifferentlyIsRefused(t *testing.T) {
	list, err := Parse([]string{"k.test", "*.k.test"})
	require.NoError(t, err)
	for _, address := range oddURLs {
		assert.ErrorIs(t, list.Check(address), errNotPlain, "%q", address)
	}
}

func TestAValueThatIsNoHostIsAnError(t *testing.T) {
	for _, value := range []string{
		"https://cdn.test/images", "cdn.test/a", "192.0.2.0/24", "ftp://cdn.test", "me@cdn.test", "*", "a*.test", "*.0.2.7",
		"cdn.test:http", "cdn.test:70000", "192.0.2.300", ",", " ",
	} {
		_, err := Parse([]string{value})
		assert.Error(t, err, value)
	}
}

// FuzzCheck checks that Go's parser finds the listed host in every URL that is allowed, and that no value makes Parse panic.
func FuzzCheck(f *testing.F) {
	for _, address := range append(oddURLs, "https://K.test.:8443/a?b#c") {
		f.Add(address)
	}
	list, err := Parse([]string{"k.test"})
	require.NoError(f, err)
	f.Fuzz(func(t *testing.T, address string) {
		_, _ = Parse([]string{address})
		if list.Check(address) != nil {
			return
		}
		// Go refuses a broken escape in a path, which has no bearing on the host.
		parsed, err := url.Parse(strings.ReplaceAll(address, "%", "%25"))
		require.NoError(t, err)
		require.Nil(t, parsed.User)
		require.Equal(t, "k.test", strings.TrimSuffix(strings.ToLower(parsed.Hostname()), "."))
	})
}
