package hub

import (
	"io/fs"
	"regexp"
	"strings"
)

var namePattern = regexp.MustCompile(`^(\w[\w.-]*/\w[\w.-]*)(?::([\w.-]+)|/(.+\.(?i:gguf)))?$`)

// Name is a model on the hub. At most one of Quant and File is set.
type Name struct {
	Repo  string // owner/repo
	Quant string
	File  string
}

// ParseName reads owner/repo, owner/repo:QUANT or owner/repo/file.gguf.
func ParseName(s string) (Name, bool) {
	m := namePattern.FindStringSubmatch(s)
	if m == nil {
		return Name{}, false
	}
	n := Name{Repo: m[1], Quant: m[2], File: m[3]}
	// A bare folder/file.gguf is a path, though the hub allows such a repository.
	if (isGGUF(s) && n.File == "") || (n.File != "" && !fs.ValidPath(n.File)) {
		return Name{}, false
	}
	return n, true
}

func (n Name) String() string {
	switch {
	case n.Quant != "":
		return n.Repo + ":" + n.Quant
	case n.File != "":
		return n.Repo + "/" + n.File
	}
	return n.Repo
}

func isGGUF(path string) bool { return strings.HasSuffix(strings.ToLower(path), ".gguf") }
