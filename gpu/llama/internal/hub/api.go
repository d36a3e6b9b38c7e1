package hub

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"path"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"respool/internal/provision/download"
)

const pageTimeout = time.Minute

var nextPage = regexp.MustCompile(`<([^>]+)>;\s*rel="next"`)

// file is an entry in a repository's listing.
type file struct {
	Type string `json:"type"`
	Path string `json:"path"`
	OID  string `json:"oid"`
	LFS  struct {
		OID string `json:"oid"`
	} `json:"lfs"`
}

func (f file) checksum() download.Checksum {
	if f.LFS.OID != "" {
		return download.SHA256(f.LFS.OID)
	}
	return download.GitBlob(f.OID)
}

// in is where the file is kept in dir. The hub's folders are dropped, so that a
// listing cannot name a place outside dir.
func (f file) in(dir string) string { return filepath.Join(dir, path.Base(f.Path)) }

func (c *Client) header() http.Header {
	h := http.Header{"User-Agent": {"respool"}}
	if c.token != "" {
		h.Set("Authorization", "Bearer "+c.token)
	}
	return h
}

// list returns the files on a repository's main branch.
func (c *Client) list(ctx context.Context, repo string) ([]file, error) {
	var files []file
	query := "recursive=true"
	for query != "" {
		var page []file
		address := c.endpoint + "/api/models/" + repo + "/tree/main?" + query
		err := download.WithinRateLimit(ctx, c.progress, func() (err error) {
			page, query, err = c.listPage(ctx, address)
			return err
		})
		if err != nil {
			return nil, refusal(err)
		}
		for _, f := range page {
			if f.Type == "file" {
				files = append(files, f)
			}
		}
	}
	return files, nil
}

// listPage returns only the query of the next page's address, since a mirror may
// pass on links to the hub itself, and the token is for the endpoint alone.
func (c *Client) listPage(ctx context.Context, address string) (page []file, next string, err error) {
	ctx, cancel := context.WithTimeout(ctx, pageTimeout)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return nil, "", err
	}
	req.Header = c.header()
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return nil, "", err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return nil, "", download.NewStatusError(resp)
	}
	if err := json.NewDecoder(resp.Body).Decode(&page); err != nil {
		return nil, "", fmt.Errorf("read the list of files: %w", err)
	}
	if m := nextPage.FindStringSubmatch(resp.Header.Get("Link")); m != nil {
		_, next, _ = strings.Cut(m[1], "?")
	}
	return page, next, nil
}

func (c *Client) download(ctx context.Context, repo, dir string, files []file) error {
	for _, f := range files {
		// The hub masks the checksums of a gated model from users who lack access.
		if strings.Contains(f.LFS.OID, "*") {
			return refusal(&download.StatusError{Code: http.StatusForbidden})
		}
		err := download.File(ctx, download.Request{
			URL:      c.endpoint + (&url.URL{Path: "/" + repo + "/resolve/main/" + f.Path}).EscapedPath(),
			Header:   c.header(),
			Checksum: f.checksum(),
			Path:     f.in(dir),
			Mode:     0o600,
			Progress: c.progress,
		})
		if err != nil {
			return refusal(err)
		}
	}
	return nil
}

// refusal wraps an error in ErrRefused if asking again would not change the answer.
func refusal(err error) error {
	if status, ok := errors.AsType[*download.StatusError](err); ok {
		switch status.Code {
		case http.StatusUnauthorized, http.StatusForbidden, http.StatusNotFound, http.StatusUnavailableForLegalReasons:
			return fmt.Errorf("%w (%w); check the name, and set HF_TOKEN if it is private or gated", ErrRefused, status)
		}
	}
	return err
}
