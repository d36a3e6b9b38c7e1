package testkit

import (
	"bytes"
	"compress/zlib"
	"fmt"
	"strings"
)

// PDF returns a PDF with a page for each text, which must be ASCII with no parentheses. An empty text makes a blank page.
func PDF(pages ...string) []byte {
	contents := make([]string, len(pages))
	for i, text := range pages {
		contents[i] = "BT /F 12 Tf 14 TL 72 720 Td (" + strings.ReplaceAll(text, "\n", ") Tj T* (") + ") Tj ET"
	}
	return PDFOfContents(contents...)
}

// PDFOfContents returns a PDF with a page for each content stream. The streams can use the font /F.
func PDFOfContents(contents ...string) []byte {
	const resources = "/MediaBox [0 0 612 792] /Resources << /Font << /F << /Subtype /Type1 /BaseFont /Helvetica >> >> >>"
	var (
		kids  strings.Builder
		pages []string
	)
	for i, content := range contents {
		number := 3 + 2*i
		fmt.Fprintf(&kids, "%d 0 R ", number)
		pages = append(pages, fmt.Sprintf("<< /Type /Page /Parent 2 0 R /Contents %d 0 R >>", number+1), PDFStream("", content))
	}
	tree := fmt.Sprintf("<< /Type /Pages /Count %d /Kids [%s] %s >>", len(contents), &kids, resources)
	return PDFOfObjects(append([]string{"<< /Type /Catalog /Pages 2 0 R >>", tree}, pages...)...)
}

// PDFStream returns a stream object, compressed if it is long. entries go into its dictionary.
func PDFStream(entries, content string) string {
	if len(content) > 1000 {
		entries, content = entries+" /Filter /FlateDecode", deflate(content)
	}
	return fmt.Sprintf("<< %s /Length %d >>\nstream\n%s\nendstream", entries, len(content), content)
}

func deflate(content string) string {
	var packed bytes.Buffer
	writer := zlib.NewWriter(&packed)
	_, _ = writer.Write([]byte(content)) // a buffer takes everything
	_ = writer.Close()
	return packed.String()
}

// PDFOfObjects returns a PDF whose objects are numbered from 1. The first is its catalog.
func PDFOfObjects(objects ...string) []byte {
	file := []byte("%PDF-1.7\n")
	table := fmt.Appendf(nil, "xref\n0 %d\n0000000000 65535 f \n", len(objects)+1)
	for i, object := range objects {
		table = fmt.Appendf(table, "%010d 00000 n \n", len(file))
		file = fmt.Appendf(file, "%d 0 obj\n%s\nendobj\n", i+1, object)
	}
	return fmt.Appendf(file, "%strailer\n<< /Size %d /Root 1 0 R >>\nstartxref\n%d\n%%%%EOF\n", table, len(objects)+1, len(file))
}
