package request

import (
	"bytes"
	"compress/gzip"
	"compress/zlib"
	"io"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/andybalholm/brotli"
	"github.com/klauspost/compress/zstd"
	"github.com/stretchr/testify/require"
)

var codings = []string{"zstd", "gzip", "deflate", "br"}

func compress(t testing.TB, coding string, body []byte) []byte {
	var (
		out    bytes.Buffer
		writer io.WriteCloser
		err    error
	)
	switch coding {
	case "zstd":
		writer, err = zstd.NewWriter(&out, zstd.WithEncoderLevel(zstd.SpeedFastest))
	case "gzip":
		writer, err = gzip.NewWriterLevel(&out, gzip.BestSpeed)
	case "deflate":
		writer, err = zlib.NewWriterLevel(&out, zlib.BestSpeed)
	case "br":
		writer = brotli.NewWriterLevel(&out, brotli.BestSpeed)
	}
	require.NoError(t, err)
	_, err = writer.Write(body)
	require.NoError(t, err)
	require.NoError(t, writer.Close())
	return out.Bytes()
}

func readAs(coding string, sent []byte) ([]byte, http.Header, error) {
	w, r := httptest.NewRecorder(), httptest.NewRequest(http.MethodPost, "/", bytes.NewReader(sent))
	r.Header.Set("Content-Encoding", coding)
	body, err := ReadBody(w, r)
	return body, w.Header(), err
}

func TestACompressedBodyIsReadLikeAnyOther(t *testing.T) {
	const object = `{"input":"marée"}`
	for header, coding := range map[string]string{
		"zstd": "zstd", "gzip": "gzip", "deflate": "deflate", "br": "br", "X-GZIP": "gzip", "identity, Zstd": "zstd",
	} {
		body, _, err := readAs(header, compress(t, coding, []byte("\ufeff"+object)))
		require.NoError(t, err, header)
		require.Equal(t, object, string(body), header)

		_, _, err = readAs(header, compress(t, coding, []byte("\xe9")))
		require.ErrorContains(t, err, "not UTF-8", header)
	}
}

func TestACompressedBodyIsLimitedByItsExpandedSize(t *testing.T) {
	large := bytes.Repeat([]byte(" "), MaxBody+1)
	for _, coding := range codings {
		sent := compress(t, coding, large)
		require.Less(t, len(sent), 1<<20)
		_, _, err := readAs(coding, sent)
		require.Equal(t, http.StatusRequestEntityTooLarge, problemOf(t, err).Status, coding)
		require.ErrorContains(t, err, "expands to more than 32 MiB")
	}
	body, _, err := readAs("zstd", compress(t, "zstd", large[:MaxBody]))
	require.NoError(t, err)
	require.Len(t, body, MaxBody)
}

func TestAZstdFrameIsLimitedByItsWindow(t *testing.T) {
	// A frame with one raw block, "{}", and a window of 2 to this power.
	frame := func(power byte) []byte {
		return []byte{0x28, 0xb5, 0x2f, 0xfd, 0, (power - 10) << 3, 2<<3 | 1, 0, 0, '{', '}'}
	}
	body, _, err := readAs("zstd", frame(25))
	require.NoError(t, err)
	require.Equal(t, "{}", string(body))

	_, _, err = readAs("zstd", frame(26))
	require.ErrorContains(t, err, "needs a window of more than 32 MiB")
}

func TestABodyThatDoesNotDecompressIsRefused(t *testing.T) {
	object := []byte(`{"input":"When is high water at Brest, and when is it at Cork?"}`)
	for _, coding := range codings {
		whole := compress(t, coding, object)
		for _, sent := range [][]byte{object, whole[:len(whole)-3]} {
			_, _, err := readAs(coding, sent)
			require.Equal(t, http.StatusBadRequest, problemOf(t, err).Status, coding)
			require.ErrorContains(t, err, "cannot be decompressed as "+coding)
		}
	}
}

func TestAnUnknownCodingIsRefusedWithTheKnownOnes(t *testing.T) {
	for _, coding := range []string{"compress", "gzip, zstd"} {
		_, header, err := readAs(coding, []byte("{}"))
		require.Equal(t, http.StatusUnsupportedMediaType, problemOf(t, err).Status)
		require.Equal(t, "zstd, gzip, deflate, br", header.Get("Accept-Encoding"))
	}
}
