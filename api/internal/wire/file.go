package wire

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"mime"
	"net/url"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/htmlindex"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"respool/events"
)

// A File is how OpenAI's dialects attach one.
type File struct {
	Filename string `json:"filename"`
	Data     string `json:"file_data"`
	FileID   string `json:"file_id"`
	URL      string `json:"file_url"`
}

// File reads an attached text file, given as a data: URL or as bare base64.
func (c *Checker) File(path string, in File) events.Part {
	if strings.HasPrefix(in.URL, "data:") {
		in.Data = cmp.Or(in.Data, in.URL)
	}
	switch {
	case in.Data != "":
	case in.FileID != "":
		c.Unsupported(path+".file_id", "is not supported; send the file itself as file_data")
	case in.URL != "":
		c.Unsupported(path+".file_url", "is not supported, since respool fetches nothing; send the file itself as file_data")
	}
	path += ".file_data"
	c.Require(path, in.Data != "")
	label, content, err := decodeData(in.Data)
	if err != nil {
		c.Invalid(path, "must be base64 or a data: URL")
	}
	mediaType, params, _ := mime.ParseMediaType(label) // the content decides, not its label
	charset, err := htmlindex.Get(params["charset"])
	if err != nil || charset == unicode.UTF8 {
		charset = encoding.Nop
	}
	text, _, err := transform.Bytes(unicode.BOMOverride(charset.NewDecoder()), content)
	if err != nil || !utf8.Valid(text) || bytes.ContainsRune(text, 0) || bytes.HasPrefix(text, []byte("%PDF-")) || mediaType == "application/pdf" {
		c.Unsupported(path, "is not a text file in UTF-8; extract its text first, or send an image as one")
	}
	return events.Part{Type: events.InputFile, Filename: cmp.Or(in.Filename, "file"), MediaType: cmp.Or(mediaType, "text/plain"), Text: string(text)}
}

func decodeData(data string) (label string, content []byte, err error) {
	if rest, isURL := strings.CutPrefix(data, "data:"); isURL {
		var isBase64 bool
		label, data, _ = strings.Cut(rest, ",")
		if label, isBase64 = strings.CutSuffix(label, ";base64"); !isBase64 {
			text, err := url.PathUnescape(data)
			return label, []byte(text), err
		}
	}
	content, err = base64.RawStdEncoding.DecodeString(strings.NewReplacer("-", "+", "_", "/").Replace(strings.TrimRight(data, "=\r\n ")))
	return label, content, err
}
