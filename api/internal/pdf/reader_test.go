package pdf

import (
	"compress/flate"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"respool/internal/budget"
	"respool/internal/testkit"
)

// compiled is shared by the tests, so that PDFium is compiled once.
var compiled = newSandboxes()

func newTestReader() *Reader {
	r := NewReader()
	r.sandboxes = compiled
	return r
}

func sample(t testing.TB, name string) []byte {
	file, err := os.ReadFile(filepath.Join("testdata", name+".pdf"))
	require.NoError(t, err)
	return file
}

const (
	catalog = "<< /Type /Catalog /Pages 2 0 R >>"
	onePage = "<< /Type /Pages /Count 1 /Kids [3 0 R] /MediaBox [0 0 612 792] >>"
)

// bomb returns a PDF whose page expands to 512 MiB. It repeats one compressed block, which is faster than compressing all that.
func bomb(t *testing.T) []byte {
	var block strings.Builder
	writer, err := flate.NewWriter(&block, flate.DefaultCompression)
	require.NoError(t, err)
	_, err = writer.Write(make([]byte, 1<<20))
	require.NoError(t, err)
	require.NoError(t, writer.Flush())
	const zlibHeader = "\x78\x9c"
	packed := zlibHeader + strings.Repeat(block.String(), 512)
	stream := fmt.Sprintf("<< /Filter /FlateDecode /Length %d >>\nstream\n%s\nendstream", len(packed), packed)
	return testkit.PDFOfObjects(catalog, onePage, "<< /Type /Page /Parent 2 0 R /Contents 4 0 R >>", stream)
}

// slow returns a PDF that takes minutes and little memory: each of its pages has the same 4 MiB of operators that draw nothing.
func slow() []byte {
	tree := fmt.Sprintf("<< /Type /Pages /Count %d /Kids [%s] >>", MaxPages, strings.Repeat("3 0 R ", MaxPages))
	return testkit.PDFOfObjects(catalog, tree, "<< /Type /Page /Parent 2 0 R /Contents 4 0 R >>",
		testkit.PDFStream("", strings.Repeat("q Q ", 1<<20)))
}

func TestTheTextOfRealProducersIsRead(t *testing.T) {
	const english = "High water at Brest is at 06:12. The office is efficient.\n"
	const mixed = "Marée à Saint-Malo, Größe, Привет, 満潮は六時です。"
	r := newTestReader()
	for name, want := range map[string][]string{
		"chrome":      {english + mixed + "\nPort Time\nCork 07:40"},
		"latex":       {english + "The tides are incom-\nprehensible", "Cork 07:40"},
		"libreoffice": {english + mixed},
		"typst":       {english + mixed + "𝛼", "Cork 07:40"},
		"reportlab":   {english + "Marée à Saint-Malo, Größe\n満潮は六時です。"},
		"restricted":  {english + "Marée à Saint-Malo, Größe\n満潮は六時です。"},
		"form":        {"Port of arrival:\nBrest"},
	} {
		pages, err := r.Pages(t.Context(), "a", sample(t, name))
		require.NoError(t, err, name)
		assert.Equal(t, want, pages, name)
	}
}

func TestAnUnreadablePDFSaysWhy(t *testing.T) {
	drawsItself := testkit.PDFStream("/Subtype /Form /BBox [0 0 9 9] /Resources << /XObject << /X 4 0 R >> >>", "/X Do")
	// One character of this font stands for 256 of three bytes each.
	wordy := testkit.PDFStream("", "begincmap 1 beginbfchar <41> <"+strings.Repeat("6d77", 256)+"> endbfchar endcmap")
	r := newTestReader()
	for name, c := range map[string]struct {
		file []byte
		why  string
	}{
		"a password":       {sample(t, "password"), "password"},
		"blank pages":      {testkit.PDF("", " "), "no text"},
		"too many pages":   {testkit.PDF(slices.Repeat([]string{"a"}, MaxPages+1)...), "too many pages: 501"},
		"nothing":          {nil, "damaged"},
		"only a header":    {[]byte("%PDF-1.7"), "damaged"},
		"half a file":      {sample(t, "latex")[:5000], "damaged"},
		"a missing page":   {testkit.PDFOfObjects(catalog, onePage), "damaged"},
		"a loop of pages":  {testkit.PDFOfObjects(catalog, onePage, "<< /Type /Pages /Count 1 /Kids [2 0 R] >>"), "damaged"},
		"a loop of values": {testkit.PDFOfObjects(catalog, "3 0 R", "2 0 R"), "damaged"},
		"deep nesting":     {testkit.PDFOfObjects(catalog, strings.Repeat("[", 100_000)), "damaged"},
		"a bomb":           {bomb(t), "256 MiB of memory"},
		"a loop of forms": {testkit.PDFOfObjects(catalog, onePage,
			"<< /Type /Page /Contents 4 0 R /Resources << /XObject << /X 4 0 R >> >> >>", drawsItself), "no text"},
		"too much text": {testkit.PDFOfObjects(catalog, "<< /Type /Pages /Count 60 /Kids ["+strings.Repeat("3 0 R ", 60)+"] >>",
			"<< /Type /Page /Contents 4 0 R /Resources << /Font << /F << /Subtype /Type1 /BaseFont /Helvetica /ToUnicode 5 0 R >> >> >> >>",
			testkit.PDFStream("", "BT /F 4 Tf 9 9 Td ("+strings.Repeat("A", 100)+") Tj ET"), wordy), "4 MiB of text"},
	} {
		_, err := r.Pages(t.Context(), "a", c.file)
		assert.ErrorAs(t, err, new(Unreadable), name)
		assert.ErrorContains(t, err, c.why, name)
	}
	pages, err := r.Pages(t.Context(), "a", testkit.PDF(slices.Repeat([]string{"a"}, MaxPages)...))
	require.NoError(t, err, "the reader works after all that, and at the limit")
	require.Len(t, pages, MaxPages)
}

func TestASlowPDFIsStoppedAndNotTriedAgain(t *testing.T) {
	r, file := newTestReader(), slow()
	r.timeLimit = 50 * time.Millisecond
	_, err := r.Pages(t.Context(), "a", file)
	require.ErrorIs(t, err, errSlow)

	// A read would fail with this context's error.
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	_, err = r.Pages(ended, "a", file)
	require.ErrorIs(t, err, errSlow)

	r.timeLimit = maxTime
	pages, err := r.Pages(t.Context(), "a", testkit.PDF("next"))
	require.NoError(t, err)
	require.Equal(t, []string{"next"}, pages)
}

func TestAClientThatLeavesStopsItsReadAndLeavesNoVerdict(t *testing.T) {
	r := newTestReader()
	ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
	defer cancel()
	_, err := r.Pages(ctx, "a", slow())
	require.ErrorIs(t, err, context.DeadlineExceeded)
	require.Zero(t, r.results.EstimatedSize())
}

func TestWhileAllTurnsAreTakenOnlyATenantsOwnKnownPDFsAreServed(t *testing.T) {
	r, known := newTestReader(), testkit.PDF("known")
	_, err := r.Pages(t.Context(), "a", known)
	require.NoError(t, err)
	for range readsAtOnce {
		turn := r.turns.Claim(&budget.Client{})
		require.NoError(t, turn.Await(t.Context(), 1))
		defer turn.Release()
	}
	ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
	defer cancel()

	_, err = r.Pages(ctx, "a", testkit.PDF("new"))
	require.ErrorIs(t, err, context.DeadlineExceeded)
	_, err = r.Pages(ctx, "b", known)
	require.ErrorIs(t, err, context.DeadlineExceeded)
	pages, err := r.Pages(ctx, "a", known)
	require.NoError(t, err)
	require.Equal(t, []string{"known"}, pages)
}

func TestConcurrentReadsGetTheirOwnText(t *testing.T) {
	r := newTestReader()
	var readers sync.WaitGroup
	for i := range 12 {
		readers.Go(func() {
			text := fmt.Sprint("number ", i)
			pages, err := r.Pages(t.Context(), fmt.Sprint(i%3), testkit.PDF(text))
			assert.NoError(t, err)
			assert.Equal(t, []string{text}, pages)
		})
	}
	readers.Wait()
	require.LessOrEqual(t, len(compiled.idle), readsAtOnce, "each read that runs at once makes a sandbox")
}

// FuzzPages checks that any bytes give either text that is fit for a prompt, or a reason.
func FuzzPages(f *testing.F) {
	f.Add(testkit.PDF("one\ntwo", ""))
	f.Add(testkit.PDFOfContents(`BT /F 9 Tf (a\000b\033c\377) Tj ET`))
	f.Add(sample(f, "reportlab"))
	f.Add(sample(f, "form"))
	f.Add(sample(f, "restricted"))
	r := newTestReader()
	r.timeLimit = 5 * time.Second // the fuzzer gives up on an input after ten
	_, err := r.Pages(f.Context(), "a", testkit.PDF("compile PDFium"))
	require.NoError(f, err)
	f.Fuzz(func(t *testing.T, file []byte) {
		pages, err := r.Pages(t.Context(), "a", file)
		if err != nil {
			require.ErrorAs(t, err, new(Unreadable))
			return
		}
		text := strings.Join(pages, "")
		require.NotEmpty(t, text)
		require.True(t, utf8.ValidString(text))
		require.False(t, strings.ContainsAny(text, "\x00\x1b\r"+hyphenMark))
	})
}
