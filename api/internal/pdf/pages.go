package pdf

import (
	"errors"
	"fmt"
	"strings"
	"unicode"

	"github.com/klippa-app/go-pdfium"
	"github.com/klippa-app/go-pdfium/enums"
	pdfiumerrors "github.com/klippa-app/go-pdfium/errors"
	"github.com/klippa-app/go-pdfium/requests"
)

// readPages returns the text of each page. Every error is an Unreadable: go-pdfium turns crashes and panics into errors.
func readPages(instance pdfium.Pdfium, file []byte) ([]string, error) {
	opened, err := instance.OpenDocument(&requests.OpenDocument{File: &file})
	switch {
	case errors.Is(err, pdfiumerrors.ErrPassword):
		return nil, errPassword
	case errors.Is(err, pdfiumerrors.ErrSecurity):
		return nil, errEncryption
	case err != nil:
		return nil, errDamaged
	}
	count, err := instance.FPDF_GetPageCount(&requests.FPDF_GetPageCount{Document: opened.Document})
	if err != nil || count.PageCount <= 0 {
		return nil, errDamaged
	}
	if count.PageCount > MaxPages {
		return nil, Unreadable(fmt.Sprintf("it has too many pages: %d, and the limit is %d. Split it", count.PageCount, MaxPages))
	}
	form, err := instance.FPDF_GetFormType(&requests.FPDF_GetFormType{Document: opened.Document})
	if err != nil {
		return nil, errDamaged
	}

	pages, size := make([]string, count.PageCount), 0
	for i := range pages {
		page := requests.Page{ByIndex: &requests.PageByIndex{Document: opened.Document, Index: i}}
		if form.FormType != enums.FPDF_FORMTYPE_NONE {
			// What was filled into a form is no part of the page's text until the page is flattened.
			_, err = instance.FPDFPage_Flatten(&requests.FPDFPage_Flatten{Page: page, Usage: requests.FPDFPage_FlattenUsageNormalDisplay})
		}
		if err == nil {
			pages[i], err = pageText(instance, page)
		}
		if err != nil {
			return nil, Unreadable(fmt.Sprintf("it is damaged at page %d", i+1))
		}
		size += len(pages[i])
		if size > maxText {
			return nil, Unreadable(fmt.Sprintf("it has more than %d MiB of text. Split it", maxText>>20))
		}
	}
	if size == 0 {
		return nil, errNoText
	}
	return pages, nil
}

// pageText needs no limit of its own. PDFium keeps tens of bytes for each character, so maxMemory bounds the result.
func pageText(instance pdfium.Pdfium, page requests.Page) (string, error) {
	loaded, err := instance.FPDFText_LoadPage(&requests.FPDFText_LoadPage{Page: page})
	if err != nil {
		return "", err
	}
	characters, err := instance.FPDFText_CountChars(&requests.FPDFText_CountChars{TextPage: loaded.TextPage})
	if err != nil {
		return "", err
	}
	text, err := instance.FPDFText_GetText(&requests.FPDFText_GetText{TextPage: loaded.TextPage, Count: characters.Count})
	if err != nil {
		return "", err
	}
	_, err = instance.FPDFText_ClosePage(&requests.FPDFText_ClosePage{TextPage: loaded.TextPage})
	return clean(text.Text), err
}

// hyphenMark is what PDFium gives for a hyphen at the end of a line, and for that line's end.
const hyphenMark = "\ufffe"

// clean returns text that is fit for a prompt: its only control characters are tabs and line feeds.
func clean(text string) string {
	text = strings.ReplaceAll(text, hyphenMark, "-\n")
	text = strings.Map(func(r rune) rune {
		if unicode.IsControl(r) && r != '\n' && r != '\t' {
			return -1
		}
		return r
	}, text)
	return strings.TrimSpace(text)
}
