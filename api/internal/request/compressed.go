package request

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"

	"github.com/andybalholm/brotli"
	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zlib"
	"github.com/klauspost/compress/zstd"

	"respool/events"
	"respool/internal/budget"
)

// acceptedCodings names the decoders, as the header Accept-Encoding does.
const acceptedCodings = "zstd, gzip, deflate, br"

// decoders has a decoder for each content coding. HTTP's "deflate" is the zlib format.
var decoders = map[string]func(io.Reader) (io.ReadCloser, error){
	"zstd":    openZstd,
	"gzip":    openGzip,
	"x-gzip":  openGzip,
	"deflate": zlib.NewReader,
	"br":      openBrotli,
}

// openZstd limits the window, because the decoder allocates as much as a frame's header asks for.
// The other formats limit their own windows, to 16 MiB at most.
func openZstd(r io.Reader) (io.ReadCloser, error) {
	decoder, err := zstd.NewReader(r, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(MaxBody))
	if err != nil {
		return nil, err
	}
	return decoder.IOReadCloser(), nil
}

func openGzip(r io.Reader) (io.ReadCloser, error) { return gzip.NewReader(r) }

//nolint:unparam // It has the signature of the other decoders.
func openBrotli(r io.Reader) (io.ReadCloser, error) { return io.NopCloser(brotli.NewReader(r)), nil }

// contentCoding returns how a request's body is compressed, or "" if it is not.
func contentCoding(header http.Header) (string, error) {
	sent := strings.Join(header.Values("Content-Encoding"), ", ")
	codings := strings.FieldsFunc(strings.ToLower(sent), func(r rune) bool { return r == ',' || r == ' ' || r == '\t' })
	codings = slices.DeleteFunc(codings, func(coding string) bool { return coding == "identity" })
	if len(codings) == 0 {
		return "", nil
	}
	if len(codings) > 1 || decoders[codings[0]] == nil {
		return "", &events.Problem{
			Status: http.StatusUnsupportedMediaType, Code: "unsupported_encoding",
			Message: fmt.Sprintf("Content-Encoding %.80q is not supported. Use one of %s.", sent, acceptedCodings),
		}
	}
	return codings[0], nil
}

// expandInSteps decompresses a body. Its size is unknown until then, so it claims memory for a small
// result first, and starts again with more if that is too little. No decoder is kept while it waits.
func expandInSteps(ctx context.Context, work *budget.Claim, coding string, compressed []byte) ([]byte, error) {
	for _, size := range sizeSteps {
		if err := work.Resize(ctx, costPerByte*size); err != nil {
			return nil, err
		}
		body, err := expand(coding, compressed, size)
		if err != nil || len(body) <= size {
			return body, err
		}
		work.Release()
	}
	return nil, tooLarge("The request body expands to more than %d MiB.")
}

// expand decompresses a body. It stops one byte after limit.
func expand(coding string, compressed []byte, limit int) ([]byte, error) {
	decoder, err := decoders[coding](bytes.NewReader(compressed))
	if err != nil {
		return nil, cannotExpand(coding, err)
	}
	defer decoder.Close()
	body, err := io.ReadAll(io.LimitReader(decoder, int64(limit)+1))
	switch {
	case len(body) > limit:
		return body, nil
	case errors.Is(err, zstd.ErrWindowSizeExceeded) || errors.Is(err, zstd.ErrDecoderSizeExceeded):
		return nil, tooLarge("The request body's zstd frame needs a window of more than %d MiB.")
	case err != nil:
		return nil, cannotExpand(coding, err)
	}
	return body, nil
}

func cannotExpand(coding string, cause error) *events.Problem {
	return &events.Problem{
		Status: http.StatusBadRequest, Code: "invalid_encoding",
		Message: fmt.Sprintf("The request body cannot be decompressed as %s: %v.", coding, cause),
	}
}
